"""Which arithmetic a set's rows are computed in.

A head could tell 8-bit or bf16 rows from others, and with them a class that was added later. So
the spec holds the precision, and rows of two specs never share a set. fp32 and fp16 are "full".
"""

import platform
from dataclasses import replace
from pathlib import Path

from featurebank.compute.devices import choose_devices
from featurebank.errors import UsageError, log
from featurebank.extract.encoders.weights import matching_weights
from featurebank.options import RuntimeOptions
from featurebank.spec import FeatureSpec, Precision

# On generated images. Real ones differ less from each other, which about doubles the noise.
MOST_NOISE, MOST_DRIFT = 0.15, 0.04


def for_new_set(spec: FeatureSpec, options: RuntimeOptions, is_shared: bool) -> FeatureSpec:
    """If other machines share the work, `auto` takes what all of them have."""
    if not spec.network:
        return spec
    if options.precision != "auto":
        return _with(spec, _asked(spec, options))
    is_open = not is_shared and choose_devices(options.device) == ["cpu"]
    # Only x86's kernels were measured.
    if is_open and platform.machine() in ("x86_64", "AMD64") and (harm := _harm(spec, options)):
        return _with(spec, "int8" if harm[0] <= MOST_NOISE and harm[1] <= MOST_DRIFT else "full")
    return _with(spec, "full")


def for_stored_set(spec: FeatureSpec, options: RuntimeOptions) -> FeatureSpec:
    """In its own precision, unless another is asked for or that one cannot be had here."""
    if not spec.network:
        return spec
    if options.precision != "auto":
        return _with(spec, _asked(spec, options))
    own = spec.network.precision
    return spec if _can_have(own, spec, options) else _with(spec, "full")


def _asked(spec: FeatureSpec, options: RuntimeOptions) -> Precision:
    if options.precision not in ("int8", "bf16"):
        return "full"
    if options.precision == "int8" and options.device not in ("auto", "cpu"):
        raise UsageError(
            "--precision int8 is for a CPU. Leave out one of --precision and --device."
        )
    if _can_have(options.precision, spec, options):
        return options.precision
    lack = "This CPU has no bf16 instructions"
    lack = "This network gains nothing from 8 bits" if options.precision == "int8" else lack
    log.warning("%s, so it runs in fp32.", lack)
    return "full"


def _can_have(precision: Precision, spec: FeatureSpec, options: RuntimeOptions) -> bool:
    if precision == "int8":
        return options.device in ("auto", "cpu") and bool(_harm(spec, options))
    if precision == "bf16" and not options.cluster and choose_devices(options.device) == ["cpu"]:
        from featurebank.extract.runtimes.compiled import has_bf16

        return has_bf16()
    return precision != "mixed"


def _harm(spec: FeatureSpec, options: RuntimeOptions) -> tuple[float, float] | None:
    """The noise and drift of the network in 8 bits, if it has that form."""
    assert spec.network
    if not isinstance(weights := matching_weights(spec.network, options.weights), Path):
        return None
    from featurebank.extract.runtimes import compiled

    model = compiled.converted(replace(spec.network, precision="int8"), spec.size, weights)
    if model is None:
        return None
    return model.get_rt_info("noise").astype(float), model.get_rt_info("drift").astype(float)


def _with(spec: FeatureSpec, precision: Precision) -> FeatureSpec:
    return replace(spec, network=spec.network and replace(spec.network, precision=precision))
