"""Image formats that are known but not read, so that their files are not dropped in silence."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from featurebank.data.pixels.detached import header_start, sibling
from featurebank.data.walk import Listing, glob
from featurebank.errors import warn_of
from featurebank.support.extensions import KINDS, PAIR_DATA, PAIR_HEADERS, PAIRS, extension_of


class Format(NamedTuple):
    name: str  # with its article
    advice: str
    is_image: bool = True  # or else it may hold anything, and --strict does not stop at it


_PNG = "convert it to PNG or TIFF"
_TIFF = "export it as TIFF, for example with Fiji or bfconvert"
_NIFTI = "convert it to NIfTI"
_NPY = "if it holds images, save each as .npy"
_UNPACK = "if it holds images, unpack it"
_HEADER = "if it holds an image, put its header beside it"

_FORMATS = {
    "heic heif hif": Format("a HEIC picture", _PNG),
    "jxl": Format("a JPEG XL picture", _PNG),
    "jxr wdp": Format("a JPEG XR picture", _PNG),
    "jls ljpeg": Format("a lossless JPEG stream", _PNG),
    "jpx jpf j2c jpc jph": Format("a variant of JPEG 2000", _PNG),
    "psd psb": Format("a Photoshop picture", _PNG),
    "xcf": Format("a GIMP picture", _PNG),
    "exr": Format("an OpenEXR picture", _PNG),
    "tga": Format("a Targa picture", _PNG),
    "pcx": Format("a PCX picture", _PNG),
    "fits": Format("a FITS image", _TIFF),
    "dng cr2 cr3 crw nef nrw arw orf rw2 raf pef srw": Format("a camera's raw picture", _PNG),
    "czi": Format("a Zeiss CZI image", _TIFF),
    "lsm": Format("a Zeiss LSM image", _TIFF),
    "zvi": Format("a Zeiss ZVI image", _TIFF),
    "nd2": Format("a Nikon ND2 image", _TIFF),
    "lif lof": Format("a Leica LIF image", _TIFF),
    "oib oif oir": Format("an Olympus FluoView image", _TIFF),
    "vsi ets": Format("an Olympus VSI slide", "export it as tiles in PNG or TIFF"),
    "ims": Format("an Imaris image", _TIFF),
    "dm3 dm4": Format("a Gatan image", _TIFF),
    "mrc mrcs": Format("an MRC volume", _TIFF),
    "e2e": Format("a Heidelberg E2E scan", "export it as DICOM or TIFF"),
    "fda fds": Format("a Topcon FDA scan", "export it as DICOM or TIFF"),
    "mnc mnc2": Format("a MINC volume", f"{_NIFTI} with mnc2nii"),
    "brik": Format("an AFNI volume", f"{_NIFTI} with 3dAFNItoNIFTI"),
    "mif": Format("an MRtrix volume", f"{_NIFTI} with mrconvert", False),
    "gipl": Format("a GIPL volume", _NIFTI),
    "vti": Format("a VTK image", _NIFTI),
    "isq": Format("a Scanco volume", _NIFTI),
    "flv 3gp mts m2ts": Format("a clip in an unusual container", "convert it to MP4"),
    "zraw": Format("MetaImage data without its header", "put its .mhd beside it"),
    "par rec": Format("a PAR/REC file", f"if it is a scan, {_NIFTI} with dcm2niix", False),
    "ids": Format("ICS data", f"if it is an image, {_TIFF}", False),
    "vtk": Format("a VTK file", f"if it holds a volume, {_NIFTI}", False),
    "pck pkl pickle": Format("a pickle, which can run code", _NPY, False),
    "pt": Format("a PyTorch file", _NPY, False),
    "mat": Format("a MATLAB file", _NPY, False),
    "h5 hdf5 hdf": Format("an HDF5 file", _NPY, False),
    "tfrecord tfrecords tfrec": Format("a TFRecord file", _NPY, False),
    "zip tar tgz 7z rar": Format("an archive", _UNPACK, False),
    "mrb": Format("a 3D Slicer bundle", "unpack it as a .zip", False),
    "raw": Format("raw data without a header", _HEADER, False),
    "img": Format("a disk image, or raw data without a header", _HEADER, False),
    "hdr": Format("a header of another kind than Analyze", f"if it is an image's, {_NIFTI}", False),
}
_BY_EXTENSION = {name: known for names, known in _FORMATS.items() for name in names.split()}
_BY_HEADER = {
    b"#?": Format("a Radiance picture", _PNG),
    b"ENVI": Format("part of an ENVI image", "export its bands as TIFF"),
    b"!INTERFILE": Format("part of an Interfile image", _NIFTI),
}
_BAD_PAIR = Format(
    "part of a pair whose .hdr is damaged, or neither Analyze nor NIfTI",
    f"copy it again or {_NIFTI}",
)
_PACKED = Format("a compressed image", "unpack it")


def name_unread(
    ids: Iterable[str], listing: Listing, include: Sequence[str], exclude: Sequence[str]
) -> dict[str, list[str]]:
    """Account in `listing` for files that no reader takes. Gives those of known formats, by why."""
    wanted, unwanted = glob(include or ["*"]), glob(exclude)
    found = defaultdict(list)
    for id_ in ids:
        if not (known := _format_of(listing.files[id_])):
            listing.left_out["other files"].append(id_)
        elif unwanted.match(id_) or not wanted.match(id_):
            listing.left_out["excluded files"].append(id_)
        else:
            found[known].append(id_)
    reasons = {}
    for known, own in found.items():
        warn_of(f"Not read: {known.name}; {known.advice}. Such files", own, 3)
        reason = f"it is {known.name}, and is not read; {known.advice}"
        reasons[reason] = own
        if known.is_image:
            listing.skipped += [(id_, reason) for id_ in own]
        else:
            listing.left_out["unread files"] += own
    return reasons


def _format_of(path: Path) -> Format | None:
    extension = extension_of(path.name)
    if extension in PAIRS:
        start = header_start(path)
        for signature, known in _BY_HEADER.items():
            if start.upper().startswith(signature):
                return known
        if sibling(path, PAIR_DATA if extension in PAIR_HEADERS else PAIR_HEADERS):
            return _BAD_PAIR
    inner, _, compression = extension.partition(".")
    if inner in ("h5", "hdf5") and _is_bank(path):
        return None
    return _BY_EXTENSION.get(inner) or (_PACKED if compression and inner in KINDS else None)


def _is_bank(path: Path) -> bool:
    import h5py

    with suppress(Exception), h5py.File(path, locking=False) as file:
        return {"format_version", "groups_from"} <= set(file.attrs)
    return False
