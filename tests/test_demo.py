from functools import partial

from PIL import Image

from monai_cylindrical import demo
from monai_cylindrical.bundle_support.training import train
from monai_cylindrical.io.read import read_scan
from tests.tiny import RECIPE


def test_the_demo_prints_each_kidney_s_dice_and_leaves_a_picture_and_scans_to_serve(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(demo, "train", partial(train, recipe=RECIPE, epochs=30))
    assert demo.demo(tmp_path, minutes=1000) > 0.85
    printed = capsys.readouterr().out
    assert "Dice of the right kidney in an unseen phantom: 0." in printed
    assert printed.endswith(f" serve {tmp_path / 'scans'}\n")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["phantom.png", "scans"]
    assert Image.open(tmp_path / "phantom.png").format == "PNG"
    assert [read_scan(path).modality for path in (tmp_path / "scans").iterdir()] == ["CT"] * 4
