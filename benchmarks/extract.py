"""Stage one against plain scripts. Each function gives rows of the speed table."""

import os
import shutil
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import safetensors.torch
import torch

import featurebank
from benchmarks.common import SETS, alternating, first_release, ratio_row, repeated, timed
from featurebank.extract.encoders.backbones import BACKBONES
from featurebank.extract.encoders.building import bare_model
from featurebank.extract.encoders.texture import NAMES
from featurebank.extract.encoders.weights import find_weights

CELLS = SETS["blood-cells"][0]
CPU_BACKBONES = ("dinov2_s", "resnet50", "efficientnet_b0", "vit_b_32")


def seeded_weights(name, folder):
    """Nothing if the published weights can be fetched. Seeded ones cost the same time."""
    try:
        find_weights(name, None)
    except featurebank.FeaturebankError:
        torch.manual_seed(0)
        file = folder / f"{name}.safetensors"
        safetensors.torch.save_file(bare_model(name, BACKBONES[name].size).state_dict(), file)
        return [file]
    return []


def fresh_extraction(data, bank, *options, **settings):
    bank.unlink(missing_ok=True)
    return timed("-m", "featurebank", "extract", data, "-o", bank, *options, **settings)


def race(name, data, folder, runs, *options):
    """The median seconds of the plain script, of `extract` and of `extract` again; the features."""
    weights, bank = seeded_weights(name, folder), folder / "bank.h5"
    plain = ["-m", "benchmarks.baselines.extract", data, BACKBONES[name].tag, folder / "plain.npy"]
    options = [
        "--backbone",
        name,
        *(f"--weights={file}" for file in weights),
        *options,
    ]
    # As for a user, the first run compiles the network and the later ones find it cached.
    shutil.rmtree(folder / "cache", ignore_errors=True)
    environment = os.environ | {"FEATUREBANK_CACHE": str(folder / "cache")}
    if "--device=cpu" in options:
        environment["CUDA_VISIBLE_DEVICES"] = "-1"
    times = alternating(
        runs,
        lambda: timed(*plain, *weights, env=environment),
        lambda: fresh_extraction(data, bank, *options, env=environment),
        lambda: timed("-m", "featurebank", "extract", data, "-o", bank, *options),
    )
    ours = featurebank.open_bank(bank).features(f"{name}:final")
    return times, np.load(folder / "plain.npy"), ours


def lowest_cosine(*features):
    cosine = torch.cosine_similarity(*(torch.tensor(each).double() for each in features)).min()
    return f"cosine at least {np.floor(1e6 * cosine.item()) / 1e6:.6f}"


def cpu(folder, runs):
    ratios, repeats = [], []
    for name in CPU_BACKBONES:
        (theirs, ours, again), *features = race(name, CELLS, folder, runs, "--device=cpu")
        precision = featurebank.open_bank(folder / "bank.h5").sets[name].runtimes[0][-4:]
        ratios.append(theirs / ours)
        repeats.append((ours / again, name, ours, again))
        yield ratio_row(
            f"`extract`, `{name}` ({precision})", "timm", theirs, ours, lowest_cosine(*features)
        )
    yield ["Their geometric mean", "", "", "", f"{geometric_mean(ratios):.2f}x", ""]
    _, name, ours, again = min(repeats)
    yield ratio_row(f"`extract` again, at worst (`{name}`)", "The first run", ours, again, "")


def default_run(folder, runs):
    """Each side compiles its network in the first round."""

    def run(source):
        shutil.rmtree(folder / "out", ignore_errors=True)
        environment = os.environ | {"PYTHONPATH": str(source), "CUDA_VISIBLE_DEVICES": "-1"}
        return timed("-m", "featurebank", "run", CELLS, "-o", "out", cwd=folder, env=environment)

    sources = first_release(folder), Path(__file__).parents[1]
    times = alternating(runs, *(partial(run, source) for source in sources))
    yield ratio_row("Default `run`, now with attention", "The first release", *times, "")


def bf16(folder, runs):
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from featurebank.extract.runtimes.compiled import has_bf16

    if not has_bf16():
        yield ["`extract --precision bf16`", "timm", "", "", "not measured", "No bf16 here"]
        return
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.1, max_iter=500))
    for name in CPU_BACKBONES:
        times, *features = race(name, CELLS, folder, runs, "--device=cpu", "--precision=bf16")
        labels = featurebank.open_bank(folder / "bank.h5").labels
        theirs, ours = (100 * cross_val_score(model, X, labels).mean() for X in features)
        quality = f"accuracy {theirs:.1f} and {ours:.1f}"
        yield ratio_row(f"`extract --precision bf16`, `{name}`", "timm", *times[:2], quality)


def gpu(folder, runs, images=20_000):
    if not torch.cuda.is_available():
        yield ["`extract` on a GPU", "timm", "", "", "not measured", "No GPU here"]
        return
    data = repeated(CELLS.glob("*/*.jpg"), folder / "data", images)
    for name in ("vit_b_32", "resnet50"):
        (theirs, ours, _), *features = race(name, data, folder, runs, "--device=cuda:0")
        share = images / ours / model_only_rate(name)
        quality = f"{lowest_cosine(*features)}; {share:.0%} of the model's own rate"
        work = f"`extract`, `{name}`, {torch.cuda.get_device_name()}"
        yield ratio_row(work, "timm", theirs, ours, quality)


@torch.inference_mode()
def model_only_rate(name, batch=256, repeats=20):
    """Images per second in half precision, from a batch that is on the card already."""
    model = bare_model(name, 224).eval().to("cuda", memory_format=torch.channels_last)
    images = torch.rand(batch, 224, 224, 3, device="cuda").permute(0, 3, 1, 2)
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    with torch.autocast("cuda"):
        model(images)
        start.record()
        for _ in range(repeats):
            model(images)
        end.record()
    end.synchronize()
    return 1000 * batch * repeats / start.elapsed_time(end)


def texture(folder, runs, images=10_000):
    data, bank = repeated(CELLS.glob("*/*.jpg"), folder / "data", images), folder / "bank.h5"
    plain = ["-m", "benchmarks.baselines.texture", data, folder / "plain.npy"]
    loop, parallel, ours = alternating(
        runs,
        lambda: timed(*plain, 1),
        lambda: timed(*plain, -1),
        lambda: fresh_extraction(data, bank, "--texture=glcm"),
    )
    # The others depend on whether the levels count from 0 or 1, or on mahotas's own definition.
    same = [
        n for n, name in enumerate(NAMES[:13]) if name not in ("sum_average", "difference_variance")
    ]
    theirs, found = np.load(folder / "plain.npy"), featurebank.open_bank(bank).features("glcm")
    quality = f"values within {np.abs(found[:, same] / theirs[:, same] - 1).max():.2%}"
    yield ratio_row("`extract --texture glcm`", "A loop over mahotas", loop, ours, quality)
    yield ratio_row("The same", "That loop under joblib", parallel, ours, quality)
