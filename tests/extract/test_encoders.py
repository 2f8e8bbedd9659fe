import subprocess
import sys

from featurebank.extract.encoders import encoder_for
from featurebank.options import RuntimeOptions
from featurebank.spec import FeatureSpec, Texture
from tests.helpers import class_folders

DECODING = """
import pathlib, sys
from featurebank.data.sample import Sample, Source
from featurebank.extract.decode import Exam, decode
from featurebank.spec import FeatureSpec, Network, Texture

specs = {n: FeatureSpec(32, Network(n, "depths", "", "", (), ()), augment=2) for n in "ab"}
specs["glcm"] = FeatureSpec(32, texture=Texture(), augment=2)
sample = Sample("one", {"": Source((pathlib.Path(sys.argv[1]),))})
[decoded] = decode([Exam((sample,), (0,), specs)])
assert decoded.inputs["a"] is decoded.inputs["b"]
assert [each.shape for each in decoded.inputs["a"]] == [(32, 32)] * 3  # grey stays one channel
assert [each.shape for each in decoded.inputs["glcm"]] == [(16,)] * 3
assert not {"torch", "openvino", "timm"} & sys.modules.keys()
"""


def test_decoding_loads_no_network_and_prepares_equal_inputs_once(tmp_path):
    picture = min(class_folders(tmp_path / "data").rglob("*.png"))
    subprocess.run([sys.executable, "-c", DECODING, picture], check=True)


def test_beside_a_cluster_this_machine_needs_no_gpu():
    options = RuntimeOptions(cluster="tcp://127.0.0.1:8786", device="cuda", precision="fp16")
    local = encoder_for(FeatureSpec(32, texture=Texture()), options, None).options
    assert (local.device, local.precision) == ("cpu", "fp32")
