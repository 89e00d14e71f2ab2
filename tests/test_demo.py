from functools import partial

from PIL import Image

from monai_cylindrical import demo
from monai_cylindrical.bundle_support.training import train
from tests.tiny import RECIPE


def test_the_demo_prints_each_kidney_s_dice_and_leaves_only_a_picture(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(demo, "train", partial(train, recipe=RECIPE, epochs=30))
    assert demo.demo(tmp_path, minutes=1000) > 0.85
    assert "Dice of the right kidney in an unseen phantom: 0." in capsys.readouterr().out
    assert [Image.open(path).format for path in tmp_path.iterdir()] == ["PNG"]
