import numpy as np
import pytest
from PIL import Image
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage, generate_uid

from featurebank.data import Choices, find_samples
from featurebank.data.labels.table import read_table
from featurebank.spec import Reading


class Tree:
    """A folder of tiny but real files, with tables beside it."""

    def __init__(self, base):
        self.root = base / "root"
        self.root.mkdir()

    def add(self, *ids):
        for id_ in ids:
            path = self.root / id_
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".npy":
                np.save(path, np.arange(5 * 64, dtype=np.uint8).reshape(5, 8, 8))
            elif path.suffix in (".png", ".jpg"):
                Image.new("L", (4, 4)).save(path)
            else:
                path.write_text("not an image")
        return self

    def series(self, folder, patient="", prefix="IM"):
        (self.root / folder).mkdir(parents=True, exist_ok=True)
        uid = generate_uid(entropy_srcs=[folder, prefix])
        for number, depth in enumerate([2, 0, 1]):
            data = Dataset()
            data.file_meta = FileMetaDataset()
            data.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
            data.SOPClassUID, data.Modality = MRImageStorage, "MR"
            data.PatientID, data.SeriesInstanceUID = patient, uid
            data.ImagePositionPatient = [0, 0, depth]
            data.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
            data.set_pixel_data(np.eye(8, dtype=np.uint8), "MONOCHROME2", 8)
            data.save_as(self.root / folder / f"{prefix}{number}", enforce_file_format=True)
        return self

    def table(self, text, **columns):
        path = self.root.parent / "table.csv"
        path.write_text(text, encoding="utf-8")
        return read_table([path], **columns)

    def find(self, reading=None, **choices):
        return find_samples(self.root, Choices(**choices), reading or Reading())

    def get(self, field, reading=None, **choices):
        return {s.id: getattr(s, field) for s in self.find(reading, **choices).samples}


@pytest.fixture
def tree(tmp_path, caplog):
    caplog.set_level("INFO", "featurebank")
    return Tree(tmp_path)
