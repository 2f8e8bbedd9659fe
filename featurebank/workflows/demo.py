"""`demo`: `run` on generated phantoms."""

from typing import TYPE_CHECKING

from featurebank.data.phantoms import write_phantoms
from featurebank.options.calls import DemoCall, takes
from featurebank.workflows.common.result_folder import check_free, choose_folder
from featurebank.workflows.run import run

if TYPE_CHECKING:
    from featurebank.score.results import Results

FEATURES = {"backbone": ("dinov2_s",), "texture": "glcm"}


@takes(DemoCall)
def demo(call: DemoCall) -> "Results":
    """`run_recipe` on generated ultrasound-like phantoms, written to `output`/phantoms."""
    folder = choose_folder(call.output, "demo", call.overwrite)
    check_free(folder, call.overwrite)
    write_phantoms(folder / "phantoms")
    features = {} if call.given.keys() & FEATURES else FEATURES
    return run(folder / "phantoms", folder, None, {"thumbnails": True} | call.given | features)
