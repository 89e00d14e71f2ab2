import re
import shlex
from pathlib import Path

from monai_cylindrical import Model, networks
from monai_cylindrical.model_file.shipped import shipped_bundle
from tests.bundles import monai_bundle
from tests.tiny import worst_dice

GUIDE = (Path(__file__).parents[1] / "docs" / "extending.md").read_text()


def blocks(language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", GUIDE)


def test_the_guide_s_examples_run_and_learn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(networks, "_NETWORKS", dict(networks._NETWORKS))
    names = {"__name__": "guide"}
    for block in blocks("python"):
        exec(block, names)
    assert worst_dice(names["prediction"].labels, names["truth"]) > 0.5
    assert worst_dice(names["label_map"].numpy(), names["truth"]) > 0.3

    Path("bundle").symlink_to(shipped_bundle())
    [overlay], [command] = blocks("yaml"), blocks("sh")
    Path("mine.yaml").write_text(overlay)
    monai_bundle(*shlex.split(command.replace("\\\n", ""))[3:])
    assert Model.load("overlaid/model.pt").description.nest.patch_shape == (1, 8, 9)
