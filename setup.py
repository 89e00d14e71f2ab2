"""Puts `bundle/` inside the package when a wheel is built. Everything else is in setup.cfg."""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

# By name, so that a wheel without one cannot be built and no training run's files get in. MANIFEST.in has them too.
MODELS = ["bundle/models/model.pt", "bundle/models/abdomen.pt"]


class BuildWithBundle(build_py):
    def run(self) -> None:
        super().run()
        if self.editable_mode:
            return
        for source in [*Path("bundle").glob("configs/*"), *Path("bundle").glob("docs/*"), "bundle/LICENSE", *MODELS]:
            target = Path(self.build_lib, "monai_cylindrical", source)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(Path(source).read_bytes())


setup(cmdclass={"build_py": BuildWithBundle})
