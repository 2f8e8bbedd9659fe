"""How fast files become a network's input, against the first release."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pydicom
from pydicom.uid import generate_uid

from benchmarks.common import DATA, SETS, first_release, repeated, show

STUB = Path(__file__).parent / "baselines" / "stub.py"
SLICES = 10  # so that both jobs have more series than the survey looks at


def ct_series(folder, count):
    """Uncompressed 512 px slices of a real head, as series of other patients."""
    one = pydicom.dcmread(min((DATA / "scanners" / "ge-head-ct").iterdir()))
    if one.file_meta.TransferSyntaxUID.is_compressed:
        one.decompress()
    for number in range(count):
        series, place = divmod(number, SLICES)
        if not place:
            one.SeriesInstanceUID, one.PatientID = generate_uid(), f"P{series}"
            (own := folder / "ab"[series % 2] / one.PatientID).mkdir(parents=True)
        one.SOPInstanceUID, one.InstanceNumber = generate_uid(), place
        one.ImagePositionPatient = [0, 0, 2 * place]
        one.save_as(own / f"{place}.dcm")
    return folder


def seconds(source, mode, data, bank):
    bank.unlink(missing_ok=True)
    environment = os.environ | {"PYTHONPATH": str(source)}
    command = [sys.executable, STUB, mode, data, bank]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return np.array(done.stdout.split(), float)


def table(folder, runs=3):
    """CPU time for each further image, from the difference between a small and a large job."""
    cells, now = sorted(SETS["blood-cells"][0].glob("*/*.jpg")), Path(__file__).parents[1]
    makers = {
        "JPEG, 360 px": (lambda place, count: repeated(cells, place, count), 300, 3300),
        "CT, 512 px": (ct_series, 1000, 2000),
    }
    sides = {
        "The first release": (first_release(folder), "cpu"),
        "Resized by the workers": (now, "cpu"),
        "Resized on the card": (now, "card"),
        "The same, with parts": (now, "patches"),
    }
    rows = []
    for kind, (make, few, many) in makers.items():
        data = [make(folder / f"{kind}-{count}", count) for count in (few, many)]
        rounds = [
            [[seconds(*side, each, folder / "bank.h5") for each in data] for side in sides.values()]
            for _ in range(runs)
        ]
        costs = 1000 * np.median(np.diff(rounds, axis=2)[:, :, 0], axis=0) / (many - few)
        for name, (parent, whole, feeding) in zip(sides, costs, strict=True):
            times = (f"{each:.2f} ms" for each in (feeding, parent))
            rows.append([kind, name, f"{whole:.2f} ms", f"{costs[0, 1] / whole:.2f}x", *times])
    headers = ["Files", "", "All processes", "Ratio", "The parent, feeding", "The parent, in all"]
    show(rows, headers)
