"""A generated abdomen with known kidneys, for the demo, the docs and the tests."""

import numpy as np

from monai_cylindrical.scan import Scan

CLASSES = {1: "left kidney", 2: "right kidney"}


def abdomen(
    seed: int = 0,
    *,
    shape: tuple[int, int, int] = (112, 88, 56),
    spacing_mm: tuple[float, float, float] = (3.0, 3.0, 4.0),
) -> tuple[Scan, np.ndarray]:
    """An int16 scan stored as RAS and centred on the origin, and its uint8 label map of `CLASSES`.

    Ellipsoids stand for the organs. Their size, place and enhancement vary with the seed. The spleen is as bright as
    the kidneys, so a threshold cannot solve it.
    """
    random = np.random.default_rng(seed)
    ras_from_ijk = np.diag([*spacing_mm, 1.0])
    ras_from_ijk[:3, 3] = -(np.array(shape) - 1) / 2 * spacing_mm
    size = random.uniform(0.92, 1.08)
    axes_mm = np.ix_(
        *((np.arange(n, dtype=np.float32) - (n - 1) / 2) * mm / size for n, mm in zip(shape, spacing_mm, strict=True))
    )

    def ellipsoid(centre_mm: tuple[float, ...], radii_mm: tuple[float, ...], jitter_mm: float = 4.0) -> np.ndarray:
        centre = (centre_mm + random.uniform(-jitter_mm, jitter_mm, 3)).tolist()
        radii = (radii_mm * (1 + random.uniform(-jitter_mm, jitter_mm, 3) / 40)).tolist()
        x, y, z = (((axis - c) / r) ** 2 for axis, c, r in zip(axes_mm, centre, radii, strict=True))
        return x + y + z <= 1

    hounsfield = np.full(shape, -1000, np.float32)
    labels = np.zeros(shape, np.uint8)
    enhanced = random.uniform(130, 200)
    long = 1e4
    hounsfield[ellipsoid((0, 0, 0), (150, 115, long), 0)] = -100  # fat under the skin
    hounsfield[ellipsoid((0, 0, 0), (138, 103, long), 0)] = 45  # muscle
    hounsfield[ellipsoid((0, 4, 0), (126, 88, long), 0)] = -90  # fat around the organs
    hounsfield[ellipsoid((60, 22, 85), (62, 55, 55))] = 0.65 * enhanced  # liver
    hounsfield[ellipsoid((-88, -5, 85), (25, 38, 35))] = enhanced  # spleen
    hounsfield[ellipsoid((-12, -8, 0), (10, 10, long), 2)] = enhanced + 20  # aorta
    hounsfield[ellipsoid((0, -48, 0), (21, 21, long), 2)] = 400  # spine
    for _ in range(6):
        hounsfield[ellipsoid(tuple(random.uniform((-70, 35, -90), (70, 55, 20))), (15, 15, 25))] = 40  # bowel
    for label, centre_mm in {1: (-66, -35, -4), 2: (66, -35, -20)}.items():
        kidney = ellipsoid(centre_mm, (25, 28, 48), 6)
        hounsfield[kidney], labels[kidney] = enhanced, label
    hounsfield += 12 * random.standard_normal(shape, np.float32)
    return Scan(np.rint(hounsfield).clip(-1024).astype(np.int16), ras_from_ijk), labels
