"""The extensions of the files that are read, for the readers and for whatever parses names."""

from typing import Literal

Kind = Literal["picture", "dicom", "volume", "video", "array", "archive"]

SLIDES = ("svs", "ndpi", "mrxs", "scn", "bif", "vms", "vmu", "svslide", "isyntax", "qptiff")
NIFTI = ("nii", "nii.gz")
NRRD = ("nrrd", "nhdr")
ITK = (*NRRD, "mha", "mhd")  # with MetaImage
# The halves of an Analyze or NIfTI pair. Other formats use these extensions too.
PAIR_HEADERS = ("hdr", "hdr.gz")
PAIR_DATA = ("img", "img.gz")
PAIRS = (*PAIR_HEADERS, *PAIR_DATA)

TIFF = ("tif", "tiff", "btf", "tf8", "stk")
_PICTURES = ("png", "jpg", "jpeg", "jpe", "jfif", "bmp", "webp", "avif", "jp2", "j2k", "gif")
_EXTENSIONS: dict[Kind, tuple[str, ...]] = {
    "picture": (*_PICTURES, "pgm", "ppm", "pbm", "pnm", *TIFF, *SLIDES),
    "dicom": ("dcm", "dicom", "dic", "ima"),
    "volume": (*NIFTI, *ITK, *PAIRS, "mgh", "mgz"),
    "video": ("mp4", "m4v", "avi", "mov", "mpg", "mpeg", "mkv", "webm", "wmv", "ogv"),
    "array": ("npy",),
    "archive": ("npz",),
}
KINDS = {extension: kind for kind, known in _EXTENSIONS.items() for extension in known}

COMPRESSIONS = ("gz", "bz2", "xz", "zst")


def is_slicer_segmentation(name: str) -> bool:
    return name.lower().endswith((".seg.nrrd", ".seg.nhdr"))


def extension_of(name: str) -> str:
    """In lower case, and with its compression: 'png', 'nii.gz'."""
    parts = name.lower().split(".")[1:]
    return ".".join(parts[-2:] if parts and parts[-1] in COMPRESSIONS else parts[-1:])
