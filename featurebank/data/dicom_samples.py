"""The samples among a data set's DICOM files."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from featurebank.data import pixels
from featurebank.data.masks import Masks
from featurebank.data.sample import Sample, Source
from featurebank.data.walk import Listing


def dicom_samples(
    dicom: Mapping[str, Mapping[Path, str]], masks: Masks, listing: Listing, root: str
) -> Iterator[Sample]:
    """`dicom` has each file's id, by folder."""
    for folder, ids in dicom.items():
        found, refused = pixels.find_series(list(ids))
        listing.skipped += [(ids[path], reason) for path, reason in refused]
        several = sum(len(series.files) > 1 for series in found) > 1
        number = 0
        for series in sorted(found, key=lambda series: min(file.name for file in series.files)):
            id_ = ids[series.files[0]]
            outlines = masks.get(id_, ())
            if len(series.files) > 1:
                number += 1
                id_ = (folder or ("." if root in dicom else root)) + (
                    f"#series{number}" if several else ""
                )
                outlines = masks.get(folder, ())
            source = Source(tuple(series.files), masks=outlines)
            yield Sample(id_, {"": source}, header_id=series.patient_id)
