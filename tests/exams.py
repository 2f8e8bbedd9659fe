"""Generated data in the shapes that hospitals and public sets hand out. Grain tells the class."""

import av
import numpy as np
from pydicom import Dataset, uid

from tests.helpers import grainy

KINDS = ("coarse", "fine")


def stack(kind, seed, frames, side=48):
    return np.stack([grainy(kind, [*seed, number], (side, side)) for number in range(frames)])


def mrnet(root, train=12, valid=4, slices=3, side=48):
    for split, exams in (("train", range(train)), ("valid", range(train, train + valid))):
        for plane, name in enumerate(("axial", "coronal", "sagittal")):
            (root / split / name).mkdir(parents=True)
            for exam in exams:
                volume = stack(KINDS[exam % 2], [exam, plane], slices + exam % 3, side)
                np.save(root / split / name / f"{exam:04}.npy", volume)
        (root / f"{split}-acl.csv").write_text("".join(f"{exam:04},{exam % 2}\n" for exam in exams))
    return root


def write_dicom(path, pixels, photometric="MONOCHROME2", bits=16, **values):
    dataset = Dataset()
    dataset.SOPClassUID = uid.SecondaryCaptureImageStorage
    dataset.set_pixel_data(pixels, photometric, bits)
    dataset.update(values)
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)


def dicom_tree(root, patients=12, slices=4):
    """patient/study/series with no extensions and shuffled names, and a table by patient id."""
    for patient in range(patients):
        for series in range(2):
            volume = stack(KINDS[patient % 2], [patient, series], slices).astype(np.uint16) * 5
            names = np.random.default_rng([patient, series]).permutation(slices)
            for z, (name, pixels) in enumerate(zip(names, volume, strict=True)):
                write_dicom(
                    root / f"export{patient}" / "study" / f"series{series}" / f"IM{name}",
                    pixels,
                    Modality="MR",
                    PatientID=f"{patient + 100:05}",
                    PatientName="Secret^Name",
                    SeriesInstanceUID=f"1.2.{patient + 1}.{series + 1}",
                    PixelSpacing=[1, 1],
                    ImageOrientationPatient=[1, 0, 0, 0, 1, 0],
                    ImagePositionPatient=[0, 0, 3 * z],
                )
    rows = "".join(f"{patient + 100:05};{KINDS[patient % 2]}\n" for patient in range(patients))
    (root / "patients.csv").write_text(f"Cohort 2024\n\nPatient ID;Diagnosis\n{rows}", "utf-8-sig")
    return root


def clips(root, count=12, frames=4, side=48):
    for number in range(count):
        path = root / KINDS[number % 2] / f"clip{number}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        with av.open(path, "w") as container:
            stream = container.add_stream("mpeg4", rate=25, width=side, height=side, bit_rate=10**7)
            for frame in stack(KINDS[number % 2], [number], frames, side):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="gray")))
            container.mux(stream.encode())
    return root


def medmnist(path, counts=(16, 4, 6)):
    arrays = {}
    for seed, (split, count) in enumerate(zip(("train", "val", "test"), counts, strict=True)):
        images = [grainy(KINDS[n % 2], [seed, n], (28, 28)) for n in range(count)]
        arrays |= {f"{split}_images": images, f"{split}_labels": np.arange(count)[:, None] % 2}
    np.savez_compressed(path, **arrays)
    return path
