"""Keeping people's imported values out of a saved model. Rows of image features may stay."""

from dataclasses import replace

from featurebank.bank.reader import Bank
from featurebank.classify.candidates import Candidate
from featurebank.classify.heads import Head
from featurebank.classify.heads.estimator import Estimator
from featurebank.classify.model import Model, extracted_columns
from featurebank.errors import some


def without_rows(candidate: Candidate, bank: Bank, asked_for: tuple[str, ...]) -> Candidate:
    """In a form that stores no imported rows, unless the user asked for this head by name."""
    head = candidate.head
    extracted = all(bank.sets[name].spec for name, _ in bank.locate(candidate.features))
    if extracted or head.name in asked_for or not (head.stores_rows and head.rowless):
        return candidate
    return replace(
        candidate.with_params(head.rowless),
        note=f"Held to {_rowless(head)}, so that the model stores no one's imported values. Name "
        f"{head.name} in --heads to lift this.",
    )


def stored_rows_warnings(model: Model) -> list[str]:
    imported = [each.name for each in model.inputs if not each.made.spec]
    of_files = extracted_columns(model.inputs)
    holders = [m for m in model.held if m.head.stores_rows and not m.own(of_files[None]).all()]
    return [
        f"The saved {head.name} {'may store' if isinstance(head, Estimator) else 'stores'} "
        "training rows, so people's imported values "
        f"({some(imported)}) can be read back from model.fbm. Treat that file as patient data, "
        + (f"or use --params {_rowless(head)}." if head.rowless else "or choose another head.")
        for head in {member.head.name: member.head for member in holders}.values()
    ]


def _rowless(head: Head) -> str:
    return ",".join(f"{name}={value}" for name, value in head.rowless.items())
