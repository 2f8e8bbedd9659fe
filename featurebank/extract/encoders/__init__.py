"""What turns a frame into features: a frozen network, or texture analysis."""

from dataclasses import replace

from featurebank.bank.layout import FeatureSet
from featurebank.extract.encoders.base import Encoder
from featurebank.extract.encoders.network_encoder import NetworkEncoder
from featurebank.extract.encoders.texture import TextureEncoder
from featurebank.options import RuntimeOptions
from featurebank.spec import FeatureSpec


def encoder_for(spec: FeatureSpec, options: RuntimeOptions, stored: FeatureSet | None) -> Encoder:
    if options.cluster:  # this machine only computes the probes, and may have no GPU
        options = replace(options, device="cpu", precision=None)
    if spec.network:
        return NetworkEncoder(spec, options, stored, spec.network)
    assert spec.texture
    return TextureEncoder(spec, options, stored, spec.texture)
