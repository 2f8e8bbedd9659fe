"""The stored values of a DICOM file's frames, whatever the transfer syntax.

This module is also a pydicom decoding plugin, which hands the JPEG family to imagecodecs. Of
pydicom's own plugins, GDCM aborts the process on some damaged files, pylibjpeg-libjpeg is under
the GPL, and Pillow lacks lossless and 12-bit JPEG.
"""

import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.datadict import keyword_for_tag
from pydicom.pixels import as_pixel_options, get_decoder, iter_pixels
from pydicom.pixels.decoders.base import DecodeRunner

from featurebank.errors import UnreadableError

_PLUGIN = "featurebank"
_END_OF_IMAGE = b"\xff\xd9"


def decode_frames(path: Path, header: Dataset, indices: Sequence[int]) -> Iterator[np.ndarray]:
    """One frame at a time. pydicom turns YBR into RGB."""
    syntax = header.file_meta.get("TransferSyntaxUID")
    if syntax and syntax != uid.DeflatedExplicitVRLittleEndian:
        plugin = _plugin_for(syntax)
        try:
            yield from _decode_in_place(path, header, indices, plugin)
        except RuntimeError as error:
            raise UnreadableError(f"damaged or cut short ({syntax.name} data)") from error
        return
    # Deflated files, and old ones that name no syntax, cannot be read piecemeal.
    whole = dcmread(path, force=True)
    is_little_endian = whole.original_encoding[1]
    whole.file_meta.TransferSyntaxUID = (
        uid.ExplicitVRLittleEndian if is_little_endian else uid.ExplicitVRBigEndian
    )
    yield from iter_pixels(whole, indices=indices)


def _decode_in_place(
    path: Path, header: Dataset, indices: Sequence[int], plugin: str
) -> Iterator[np.ndarray]:
    """pydicom's iter_pixels would parse the header again, which takes seconds in a long file."""
    syntax = header.file_meta.TransferSyntaxUID
    with path.open("rb") as file:
        file.seek(header.pixels_start)
        element = file.read(8 if syntax.is_implicit_VR else 12)
        if len(element) < 8:
            raise UnreadableError("damaged or cut short (it ends before its pixel data)")
        group, number = struct.unpack_from("<HH" if syntax.is_little_endian else ">HH", element)
        options = as_pixel_options(header, pixel_keyword=keyword_for_tag(group << 16 | number))
        if not syntax.is_implicit_VR:
            options["pixel_vr"] = element[4:6].decode("latin-1")
        decoder = get_decoder(syntax)
        decoded = decoder.iter_array(file, indices=indices, decoding_plugin=plugin, **options)
        yield from (frame for frame, _ in decoded)


def _plugin_for(syntax: uid.UID) -> str:
    """Always the same one, so that lossy pixels do not depend on what else is installed."""
    try:
        decoder = get_decoder(syntax)
    except NotImplementedError:
        raise UnreadableError(
            f"there is no decoder for its transfer syntax, {syntax.name}; "
            "export it uncompressed, or as a video file if it is a clip"
        ) from None
    if not is_available(syntax):
        return "pydicom" if syntax.is_compressed else ""
    with suppress(ValueError):  # it has been added before
        decoder.add_plugin(_PLUGIN, (__name__, decode_frame.__name__))
    return _PLUGIN


def is_available(syntax: uid.UID) -> bool:
    """Part of pydicom's plugin interface."""
    return syntax in (
        uid.JPEGTransferSyntaxes + uid.JPEGLSTransferSyntaxes + uid.JPEG2000TransferSyntaxes
    )


def decode_frame(encoded: bytes, runner: DecodeRunner) -> bytes:
    """Part of pydicom's plugin interface."""
    if _END_OF_IMAGE not in encoded.rstrip(b"\0\xff")[-8:]:  # libjpeg would make up the rest
        raise ValueError("the frame is cut short")
    frame = _decompress(encoded, runner)
    too_deep = 8 * frame.itemsize > runner.bits_allocated
    if too_deep or frame.shape[:2] != (runner.rows, runner.columns):
        raise ValueError("the frame is not the size or depth that the header states")
    runner.set_option("planar_configuration", 0)
    return frame.astype(f"<u{runner.bits_allocated // 8}").tobytes()


def _decompress(encoded: bytes, runner: DecodeRunner) -> np.ndarray:
    import imagecodecs

    if runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        return imagecodecs.jpegls_decode(encoded)
    if runner.transfer_syntax in uid.JPEG2000TransferSyntaxes:
        return imagecodecs.jpeg2k_decode(encoded)
    # Naming one space for both sides stops libjpeg converting colours, which pydicom will do.
    space = "RGB" if runner.samples_per_pixel == 3 else None
    return imagecodecs.jpeg8_decode(encoded, colorspace=space, outcolorspace=space)
