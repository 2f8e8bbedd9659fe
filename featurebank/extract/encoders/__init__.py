"""What turns a frame into features: a frozen network, or texture analysis."""

from collections.abc import Mapping
from dataclasses import replace

from featurebank.bank.layout import FeatureSet
from featurebank.extract.encoders.base import Encoder
from featurebank.extract.encoders.network_encoder import NetworkEncoder
from featurebank.extract.encoders.texture import TextureEncoder
from featurebank.options import RuntimeOptions
from featurebank.spec import FeatureSpec


def encoder_for(spec: FeatureSpec, options: RuntimeOptions, stored: FeatureSet | None) -> Encoder:
    if options.cluster:  # this machine only computes the probes, and may have no GPU
        options = replace(options, device="cpu", precision="fp32")
    if network := spec.network:
        here = replace(network, precision="full") if options.cluster else network
        return NetworkEncoder(spec, options, stored, here)
    assert spec.texture
    return TextureEncoder(spec, options, stored, spec.texture)


def sent_whole(encoders: Mapping[str, Encoder]) -> bool:
    """Whether the decoders may leave resizing to the networks' devices."""
    networks = [each for each in encoders.values() if isinstance(each, NetworkEncoder)]
    return bool(networks) and all(each.resizes for each in networks)
