"""Writers for real files of each format, and a short way to read them back."""

import av
import nibabel
import numpy as np
import pytest
from pydicom import Dataset, uid

from featurebank.data.pixels import read_frames
from featurebank.data.sample import Source
from featurebank.spec import Reading


@pytest.fixture(scope="session")
def read():
    def read(files, only=None, part="", **reading):
        source = Source(tuple(files) if isinstance(files, list | tuple) else (files,), part)
        return np.stack([frame.pixels for frame in read_frames(source, Reading(**reading), only)])

    return read


@pytest.fixture
def picture():
    """Grey, with no symmetry, and reaching neither black nor white."""
    return np.random.default_rng(0).integers(20, 230, (24, 32), np.uint8)


@pytest.fixture(scope="session")
def volume():
    """Indexed (superior, posterior, left), which is how axial slices are shown."""
    noise = np.random.default_rng(1).integers(0, 200, (6, 10, 12))
    return (noise * np.arange(1, 7)[:, None, None]).astype(np.int16)


@pytest.fixture
def dicom(tmp_path):
    def write(name, pixels, photometric="MONOCHROME2", bits=None, syntax=None, **values):
        dataset = Dataset()
        dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
        dataset.set_pixel_data(pixels, photometric, bits or 8 * pixels.itemsize)
        dataset.update(values)
        dataset.file_meta.TransferSyntaxUID = syntax or uid.ExplicitVRLittleEndian
        dataset.save_as(tmp_path / name, enforce_file_format=True)
        return tmp_path / name

    return write


@pytest.fixture
def series(dicom):
    """Axial slices 3 mm apart, whose names and instance numbers say nothing of their order."""

    def write(volume, prefix="s", **values):
        names = np.random.default_rng(2).permutation(len(volume))
        header = {
            "Modality": "MR",
            "PatientID": "007",
            "SeriesInstanceUID": "1.2.3",
            "InstanceNumber": 1,
            "PixelSpacing": [1, 1],
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        }
        return [
            dicom(f"{prefix}{name}", pixels, ImagePositionPatient=[0, 0, 3 * z], **header | values)
            for z, (name, pixels) in enumerate(zip(names, volume, strict=True))
        ]

    return write


@pytest.fixture
def nifti(tmp_path):
    """The same geometry as `series`, stored with its axes pointing towards `codes`."""

    def write(name, volume, codes="LPS"):
        image = nibabel.Nifti1Image(volume.T, np.diag([-1.0, -1, 3, 1]))
        ends = (nibabel.orientations.axcodes2ornt(end) for end in ("LPS", codes))
        image.as_reoriented(nibabel.orientations.ornt_transform(*ends)).to_filename(tmp_path / name)
        return tmp_path / name

    return write


@pytest.fixture
def clip(tmp_path):
    def write(name, frames, codec="mpeg4", layout="yuv420p", rotation=0, mirror=False):
        with av.open(tmp_path / name, "w") as container:
            stream = container.add_stream(codec, rate=25)
            stream.height, stream.width = frames[0].shape[:2]
            stream.pix_fmt = layout
            if rotation or mirror:
                stream.set_display_rotation(rotation, hflip=mirror)
            for frame in frames:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
            container.mux(stream.encode())
        return tmp_path / name

    return write
