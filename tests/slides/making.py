"""Slides of known geometry, in every format that can be written without a scanner."""

import functools
import io
import itertools
import struct

import cv2
import numpy as np
import tifffile
from PIL import Image

TILE_MICRONS, GLASS, STORED = 112, (243, 243, 243), 256
LABEL = (255, 160, 0)  # the colour of every label and overview: no pixel read may have it
KINDS = {  # each with a name that suits it
    "pyramid": "slide.tif",
    "svs": "slide.svs",
    "ome": "slide.ome.tif",
    "single": "slide.tif",
    "stripped": "slide.tif",
    "dicom": "slide",
    "ndpi": "slide.ndpi",
    "mrxs": "slide.mrxs",
}
MRXS_MARGIN = 4 * STORED  # unscanned, to the left of and above the pixels


def write_slide(path, pixels, microns, kind="pyramid", **options):
    """Returns the files for `open_slide`. With `microns` None, the slide states no pixel size.

    "svs", "ndpi" and "dicom" are JPEG and the rest lossless. The options go to tifffile, or for
    "dicom", whose `path` is a folder, they are `patient` and `prefix`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    levels = [pixels]
    while kind not in ("single", "stripped") and len(levels) < 3:
        levels.append(np.asarray(Image.fromarray(levels[-1]).reduce(2)))
    own = {"svs": _svs, "ome": _ome, "dicom": _dicom, "ndpi": _ndpi, "mrxs": _mrxs}
    tile = {} if kind in own else {"tile": None if kind == "stripped" else (STORED, STORED)}
    return own.get(kind, _plain)(path, levels, microns, **tile | options) or (path,)


def compose(tile_files, tumour_files, microns, seed, tiles_across=8):
    """Pixels, and the tumour's box from 0 to 1 if there are `tumour_files`.

    The glass is `tiles_across` tiles wide and one fewer high. A seed gives the same tissue at any
    `microns`, with or without the tumour.
    """
    random, side = np.random.default_rng(seed), TILE_MICRONS / microns
    across, down = tiles_across, tiles_across - 1
    width, height = round(across * side), round(down * side)
    shift = random.uniform(0.2, 0.8, 2)
    angles = np.linspace(0, 2 * np.pi, 180, endpoint=False)
    waves = (random.uniform(0, 0.03) * np.cos(n * angles + random.uniform(0, 7)) for n in (2, 3, 5))
    outline = 0.5 + (0.39 + sum(waves))[:, None] * np.c_[np.cos(angles), np.sin(angles)]
    inside = np.zeros((height, width), np.uint8)
    cv2.fillPoly(inside, [np.rint(outline * (width, height)).astype(np.int32)], 1)
    first = np.rint(np.array([across, down]) * random.uniform(0.38, 0.62, 2) - 1 + shift)
    first = first.clip(1, (across - 2, down - 2)).astype(int)
    xs, ys = (
        np.rint((np.arange(count + 2) - by) * side).astype(int).tolist()
        for count, by in zip((across, down), shift, strict=True)
    )
    image, box = Image.new("RGB", (width, height)), None
    for row, column in itertools.product(range(down + 1), range(across + 1)):
        is_tumour = tumour_files and 0 <= column - first[0] < 2 and 0 <= row - first[1] < 2
        files = tumour_files if is_tumour else tile_files
        tile = np.rot90(_source(files[int(random.random() * len(files))]), random.integers(4))
        size = xs[column + 1] - xs[column], ys[row + 1] - ys[row]
        tile = cv2.resize(
            tile, size, interpolation=cv2.INTER_AREA if side < 256 else cv2.INTER_CUBIC
        )
        image.paste(Image.fromarray(tile), (xs[column], ys[row]))
    if tumour_files:
        (left, right), (top, bottom) = xs[first[0] :: 2][:2], ys[first[1] :: 2][:2]
        inside[top:bottom, left:right] = 1
        box = left / width, top / height, right / width, bottom / height
    return np.where(inside[..., None], np.asarray(image), np.uint8(GLASS)), box


def write_huge(path, width, height, microns, tile_files, tissue_share, downsamples=(1, 4, 16, 64)):
    """A JPEG TIFF with a rectangle of tissue in its middle, whose box in pixels is returned.

    Tiles that look alike share their bytes, so the file is small. `downsamples` are powers of two.
    """
    period = 2048
    count = max(1, round(period * microns / TILE_MICRONS))
    sources = itertools.cycle(tile_files)
    rows = [np.hstack([_source(next(sources)) for _ in range(count)]) for _ in range(count)]
    pattern = Image.fromarray(np.vstack(rows))
    left, top = (round(n * (1 - tissue_share**0.5) / 2) for n in (width, height))
    box = left, top, width - left, height - top

    def spans(length, start, stop, scale):
        """Each tile's place in the pattern and its part that is tissue, as a number in a list."""
        corners = np.arange(0, length // scale, STORED)
        ends = (np.array([start, stop]) // scale - corners[:, None]).clip(0, STORED)
        keys = np.c_[corners % (period // scale), ends] * (ends[:, :1] < ends[:, 1:])
        return np.unique(keys, axis=0, return_inverse=True)

    numbers = []
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for scale in downsamples:
            small = np.asarray(pattern.resize((period // scale,) * 2))
            ys, rows = spans(height, *box[1::2], scale)
            xs, columns = spans(width, *box[::2], scale)
            encoded = []
            for (y, y0, y1), (x, x0, x1) in itertools.product(ys, xs):
                tile = np.full((STORED, STORED, 3), GLASS, np.uint8)
                part = small.take(range(y + y0, y + y1), 0, mode="wrap")
                tile[y0:y1, x0:x1] = part.take(range(x + x0, x + x1), 1, mode="wrap")
                encoded.append(_encoded(tile, subsampling=2))
            numbers.append((rows.reshape(-1, 1) * len(xs) + columns.ravel()).ravel())
            tiff.write(
                iter(encoded + [b""] * (len(numbers[-1]) - len(encoded))),
                shape=(height // scale, width // scale, 3),
                dtype="u1",
                tile=(STORED, STORED),
                compression="jpeg",
                **_tags(microns * scale, subfiletype=int(scale > 1)),
            )
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        for page, chosen in zip(list(tiff.pages), numbers, strict=True):
            for name in ("TileOffsets", "TileByteCounts"):
                page.tags[name].overwrite(np.take(page.tags[name].value, chosen).tolist())
    return box


@functools.cache
def _source(file):
    with Image.open(file) as image:
        return np.asarray(image.convert("RGB"))


def _label(height=150, width=200):
    return np.full((height, width, 3), LABEL, np.uint8)


def _encoded(pixels, format="JPEG", **options):
    Image.fromarray(pixels).save(buffer := io.BytesIO(), format, **{"quality": 90} | options)
    return buffer.getvalue()


def _stored_tiles(pixels):
    for top, left in itertools.product(*(range(0, n, STORED) for n in pixels.shape[:2])):
        tile = np.full((STORED, STORED, 3), GLASS, np.uint8)
        part = pixels[top : top + STORED, left : left + STORED]
        tile[: len(part), : part.shape[1]] = part
        yield left // STORED, top // STORED, tile


def _tags(microns=None, **more):
    size = {"resolution": (1e4 / microns,) * 2, "resolutionunit": "CENTIMETER"} if microns else {}
    return {"photometric": "rgb", "metadata": None} | size | more


def _plain(path, levels, microns, **options):
    with tifffile.TiffWriter(path) as tiff:
        for n, level in enumerate(levels):
            tiff.write(level, **_tags(microns and microns * 2**n, subfiletype=int(n > 0)) | options)


def _svs(path, levels, microns, **options):
    head = "Aperio Image Library v12\r\n"
    text = f"{head}{levels[0].shape[1]}x{len(levels[0])} (240x240) JPEG/RGB Q=90|AppMag = 20"
    text += f"|MPP = {microns}" if microns else ""
    tiled = _tags(tile=(240, 240), compression="jpeg", description=text) | options
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(levels[0], **tiled)
        tiff.write(levels[-1][::2, ::2], **_tags(description=head))
        for level in levels[1:]:
            tiff.write(level, **tiled)
        for name, kind in (("label", 1), ("macro", 9)):
            tiff.write(_label(), **_tags(description=f"{head}{name} 200x150", subfiletype=kind))


def _ome(path, levels, microns, **options):
    """The label comes first, and the macro picture is larger than the scan."""
    size = {"PhysicalSizeX": microns, "PhysicalSizeY": microns} if microns else {}
    tiled = {"photometric": "rgb", "tile": (STORED, STORED)} | options
    macro = _label(len(levels[0]) + 16, levels[0].shape[1] + 16)
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(_label(), photometric="rgb", metadata={"Name": "label image"})
        tiff.write(levels[0], subifds=len(levels) - 1, metadata={"Name": "20x", **size}, **tiled)
        for level in levels[1:]:
            tiff.write(level, subfiletype=1, **tiled)
        tiff.write(macro, photometric="rgb", compression="zlib", metadata={"Name": "macro image"})


def _dicom(folder, levels, microns, patient="P1", prefix=""):
    from pydicom import Dataset, FileMetaDataset, encaps, uid

    folder.mkdir(exist_ok=True)
    series, files = uid.generate_uid(entropy_srcs=[folder.name, patient, prefix]), []
    images = [("LABEL", _label(), 1), ("OVERVIEW", _label(), 1)]
    images += [("VOLUME", level, 2**n) for n, level in enumerate(levels)][::-1]
    for number, (role, pixels, scale) in enumerate(images):
        frames = [tile for *_, tile in _stored_tiles(pixels)] if role == "VOLUME" else [pixels]
        data, measures, group = Dataset(), Dataset(), Dataset()
        if microns:
            measures.PixelSpacing = [f"{microns * scale / 1000:.8g}"] * 2
        group.PixelMeasuresSequence = [measures]
        origin, how = ("DERIVED", "RESAMPLED") if scale > 1 else ("ORIGINAL", "NONE")
        data.update(
            {
                "SOPClassUID": uid.VLWholeSlideMicroscopyImageStorage,
                "SOPInstanceUID": uid.generate_uid(entropy_srcs=[series, str(number)]),
                "StudyInstanceUID": uid.generate_uid(entropy_srcs=[patient]),
                "SeriesInstanceUID": series,
                "Modality": "SM",
                "PatientID": patient,
                "ImageType": [origin, "PRIMARY", role, how],
                "DimensionOrganizationType": "TILED_FULL",
                "TotalPixelMatrixRows": len(pixels),
                "TotalPixelMatrixColumns": pixels.shape[1],
                "Rows": len(frames[0]),
                "Columns": frames[0].shape[1],
                "NumberOfFrames": len(frames),
                "SamplesPerPixel": 3,
                "PhotometricInterpretation": "YBR_FULL_422",
                "PlanarConfiguration": 0,
                "BitsAllocated": 8,
                "BitsStored": 8,
                "HighBit": 7,
                "PixelRepresentation": 0,
                "SharedFunctionalGroupsSequence": [group],
                "PixelData": encaps.encapsulate([_encoded(f, subsampling=1) for f in frames]),
            }
        )
        data["PixelData"].VR = "OB"
        data.file_meta = FileMetaDataset()
        data.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
        files.append(folder / f"{prefix}{number}.dcm")
        data.save_as(files[-1], enforce_file_format=True)
    return tuple(files[:1:-1])


def _ndpi(path, levels, microns):
    """A TIFF with 64-bit links, in which each level is one JPEG and the macro's lens is -1."""
    data, link = bytearray(b"II*\0" + bytes(8)), 4
    for n, pixels in enumerate([*levels, _label()]):
        height, width = pixels.shape[:2]
        restarts = {"restart_marker_rows": 1} if width % 8 == 0 else {}
        jpeg, start = _encoded(pixels, subsampling=0, **restarts), len(data)
        data += jpeg + bytes(len(jpeg) % 2)
        extra = len(data)
        data += struct.pack(
            "<2I3H10s", round(1e4 / (microns or 1e4) / 2**n), 1, 8, 8, 8, b"Hamamatsu"
        )
        lens = 20 / 2**n if n < len(levels) else -1
        longs = {256: width, 257: height, 273: start, 278: height, 279: len(jpeg), 65420: 1}
        tags = [(code, 4, 1, value) for code, value in longs.items()]
        tags += [(code, 3, 1, value) for code, value in {259: 7, 262: 6, 277: 3, 296: 3}.items()]
        tags += [(282, 5, 1, extra), (283, 5, 1, extra), (258, 3, 3, extra + 8), (65424, 9, 1, 0)]
        tags += [(271, 2, 10, extra + 14), (65421, 11, 1, np.float32(lens).view("u4"))]
        struct.pack_into("<Q", data, link, len(data))
        data += struct.pack("<H", len(tags))
        data += b"".join(struct.pack("<HHII", *tag) for tag in sorted(tags))
        link = len(data)
        data += bytes(8 + 4 * len(tags))
    path.write_bytes(data)


def _mrxs(path, levels, microns):
    """The scanned area is `pixels`, with glass added to fill the last tiles."""
    (folder := path.with_suffix("")).mkdir()
    path.write_bytes(_encoded(_label()))
    down, across = (4 * -(-(n + MRXS_MARGIN) // (4 * STORED)) + 4 for n in levels[0].shape[:2])
    head, data, pages = b"01.02" + b"0" * 32, bytearray(), []
    words = [len(head) + 8, len(head) + 8, *[0] * len(levels)]
    sections = ""
    for n, level in enumerate(levels):
        records = []
        for column, row, tile in _stored_tiles(level):
            x, y = (place * 2**n + MRXS_MARGIN // STORED for place in (column, row))
            stored = _encoded(tile, "PNG", compress_level=1)
            records += [y * across + x, len(data), len(stored), 0]
            data += stored
        words[2 + n] = start = len(head) + 4 * len(words)
        words += [0, start + 8, len(records) // 4, 0, *records]
        pages.append(f"HIER_0_VAL_{n}_SECTION=LEVEL_{n}\n")
        size = (microns or 0) * 2**n
        sections += (
            f"[LEVEL_{n}]\nIMAGE_CONCAT_FACTOR={int(n > 0)}\nOVERLAP_X=0\nOVERLAP_Y=0\n"
            f"MICROMETER_PER_PIXEL_X={size}\nMICROMETER_PER_PIXEL_Y={size}\nIMAGE_FORMAT=PNG\n"
            f"IMAGE_FILL_COLOR_BGR=16777215\nDIGITIZER_WIDTH={STORED}\nDIGITIZER_HEIGHT={STORED}\n"
        )
    (folder / "Data0000.dat").write_bytes(data)
    (folder / "Index.dat").write_bytes(head + np.array(words, "<i4").tobytes())
    (folder / "Slidedat.ini").write_text(
        f"[GENERAL]\nSLIDE_VERSION=01.03\nSLIDE_ID={'0' * 32}\nOBJECTIVE_MAGNIFICATION=20\n"
        f"IMAGENUMBER_X={across}\nIMAGENUMBER_Y={down}\n"
        "[HIERARCHICAL]\nHIER_COUNT=1\nNONHIER_COUNT=0\nINDEXFILE=Index.dat\n"
        f"HIER_0_NAME=Slide zoom level\nHIER_0_COUNT={len(levels)}\n{''.join(pages)}"
        f"[DATAFILE]\nFILE_COUNT=1\nFILE_0=Data0000.dat\n{sections}"
    )
    return (path, *sorted(folder.iterdir()))
