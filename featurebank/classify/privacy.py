"""Keeping people's imported values out of a saved model. Rows of image features may stay."""

from collections.abc import Container
from dataclasses import replace

from featurebank.bank.reader import Bank
from featurebank.classify.candidates import Candidate
from featurebank.classify.heads import HEADS
from featurebank.classify.model import Model
from featurebank.errors import some


def without_rows(candidate: Candidate, bank: Bank, named_heads: Container[str]) -> Candidate:
    """In a form that stores no imported rows, unless the user asked for this head by name."""
    pipeline = candidate.pipeline
    head = HEADS[pipeline.head](**pipeline.params)
    extracted = all(bank.sets[name].spec for name, _ in bank.locate(pipeline.features))
    if extracted or pipeline.head in named_heads or not head.stores_rows:
        return candidate
    changed = ", ".join(f"{name}={value}" for name, value in head.rowless.items())
    return replace(
        candidate,
        pipeline=replace(pipeline, params={**pipeline.params, **head.rowless}),
        note=f"Held to {changed}, so as to store no imported values. Name {head.name} in --heads "
        "to lift this.",
    )


def stored_rows_warnings(model: Model) -> list[str]:
    imported = [part.name for part in model.parts if not part.made.spec]
    if not (imported and model.head.stores_rows):
        return []
    safe = ",".join(f"{name}={value}" for name, value in model.head.rowless.items())
    return [
        f"The saved {model.head.name} stores training rows, so people's imported values "
        f"({some(imported)}) can be read back from model.fbm. Treat that file as patient data, "
        f"or use --params {safe}."
    ]
