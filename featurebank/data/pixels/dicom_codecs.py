"""The stored values of a DICOM file's frames, whatever the transfer syntax."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from featurebank.errors import UnreadableError

if TYPE_CHECKING:
    from pydicom import Dataset


def decode_frames(path: Path, header: "Dataset", indices: Sequence[int]) -> Iterator[np.ndarray]:
    """One frame at a time. pydicom turns YBR into RGB."""
    import pydicom
    from pydicom import uid
    from pydicom.pixels import iter_pixels

    syntax = header.file_meta.get("TransferSyntaxUID")
    if syntax and syntax != uid.DeflatedExplicitVRLittleEndian:
        yield from iter_pixels(path, indices=indices, decoding_plugin=_plugin(header))
        return
    # Deflated files, and old ones that name no syntax, cannot be read piecemeal.
    whole = pydicom.dcmread(path, force=True)
    is_little_endian = whole.original_encoding[1]
    whole.file_meta.TransferSyntaxUID = (
        uid.ExplicitVRLittleEndian if is_little_endian else uid.ExplicitVRBigEndian
    )
    yield from iter_pixels(whole, indices=indices)


def _plugin(header: "Dataset") -> str:
    """One decoder per syntax, so that lossy pixels do not depend on what else is installed."""
    from pydicom import uid
    from pydicom.pixels import get_decoder

    syntax = header.file_meta.TransferSyntaxUID
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise UnreadableError(
            f"its transfer syntax, {syntax.name}, cannot be decoded; export it uncompressed"
        ) from None
    if not syntax.is_compressed:
        return ""
    is_deep = header.BitsStored > 8
    preferred = ["pydicom", "pillow", "gdcm", "pylibjpeg", "pyjpegls"]
    if syntax == uid.JPEGExtended12Bit and is_deep:
        preferred = ["pylibjpeg"]
    elif is_deep and header.SamplesPerPixel > 1:
        preferred.remove("pillow")
    for plugin in preferred:
        if plugin in decoder.available_plugins:
            return plugin
    codec = "openjpeg" if syntax in uid.JPEG2000TransferSyntaxes else "libjpeg"
    raise UnreadableError(
        f"its {header.BitsStored}-bit pixels in the transfer syntax {syntax.name} need a codec: "
        f"pip install pylibjpeg pylibjpeg-{codec}"
    )
