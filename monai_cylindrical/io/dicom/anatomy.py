"""SNOMED CT codes for the structure that a class name means."""

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from monai_cylindrical.classes import split_side

# Keywords of pydicom's dictionary, each with the other names that data sets use for it.
_ORGANS = {
    "AbdominalAorta": (),
    "AdrenalGland": ("adrenal",),
    "Aorta": (),
    "Bladder": ("urinarybladder",),
    "Colon": (),
    "Duodenum": (),
    "Esophagus": ("oesophagus",),
    "Gallbladder": (),
    "Heart": (),
    "InferiorVenaCava": ("ivc", "postcava"),
    "Kidney": ("kidneys",),
    "Liver": (),
    "Lung": ("lungs",),
    "Ovary": (),
    "Pancreas": (),
    "PortalVein": (),
    "Prostate": (),
    "Rectum": (),
    "SmallIntestine": ("smallbowel",),
    "Spleen": (),
    "SplenicVein": (),
    "Stomach": (),
    "Ureter": (),
    "Uterus": (),
}
_KEYWORDS = {name: keyword for keyword, others in _ORGANS.items() for name in (keyword.lower(), *others)}


def anatomy_codes(name: str) -> tuple[Code, Code, Code | None]:
    """The category, type and laterality of a class.

    Only a whole name matches: "kidney tumour" is generic tissue, because a vague code is better than a wrong one.

    >>> [code.meaning for code in anatomy_codes("kidney_left")][1:]
    ['Kidney', 'Left']
    """
    structure, side = split_side(name)
    keyword = _KEYWORDS.get(structure.replace(" ", ""))
    if keyword is None:
        return codes.SCT.Tissue, codes.SCT.Tissue, None
    laterality = getattr(codes.SCT, side.title()) if side else None
    return codes.cid7150.AnatomicalStructure, getattr(codes.SCT, keyword), laterality
