"""A network's large layers in 8 bits. Each input is scaled as it comes, so none is ever clipped.

OpenVINO's own dynamic quantisation needs VNNI. This form gains with AVX2 too, and is one and the
same network on both, so that one machine can extend another's rows. No real image is needed:
generated ones only show how to share the range between a layer's channels (Xiao and others, 2023).
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from openvino import Core, Model
from openvino import opset13 as op

NARROWEST = 64  # inputs and outputs; a thinner layer waits for memory, not for arithmetic
LEAST_SHARE = 0.5  # of the multiplications, or too little is gained
IMAGES = 8  # to learn from, and as many others to judge by
_EXACT = {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
_ONE, _ZERO, _TOP, _TINY = map(np.float32, (1, 0, 255, 1e-12))


def quantised(exact: Model) -> Model | None:
    """None if few of its layers would gain. Its `rt_info` has its `noise` and `drift`."""
    model = exact.clone()
    layers = [node for node in model.get_ordered_ops() if _weights(node).size]
    chosen = list(filter(_gains, layers))
    if not chosen or sum(map(_work, chosen)) < LEAST_SHARE * sum(map(_work, layers)):
        return None
    images = np.array(list(_generated(2 * IMAGES, model.inputs[0].shape[1])))
    for node, (mean, reach) in zip(chosen, _channels(model, chosen, images[:IMAGES]), strict=True):
        weights = _weights(node)
        norms = np.sqrt(np.square(weights).sum((0, 2, 3)))
        shares = np.sqrt(
            (reach + 0.2 * reach.mean() + _TINY) / (norms + 0.05 * norms.mean() + _TINY)
        )
        build = _dense if node.get_type_name() == "MatMul" else _convolution
        new = build(node, weights * shares[:, None, None], shares, mean / shares)
        for reader in node.output(0).get_target_inputs():
            reader.replace_source_output(new.output(0))
    model.validate_nodes_and_infer_types()

    before, after = (_rows(each, images[IMAGES:]) for each in (exact, model))
    errors, spread = np.sqrt(np.square(after - before).mean(axis=0)), before.std(axis=0)
    model.set_rt_info(float(np.median(errors[spread > 0] / spread[spread > 0])), "noise")
    model.set_rt_info(float(np.linalg.norm(after - before) / np.linalg.norm(before)), "drift")
    return model


def _weights(node: Any) -> np.ndarray:
    """(outputs, inputs, height, width); empty unless it is a layer that has any."""
    kind = node.get_type_name()
    if kind in ("MatMul", "Convolution") and node.output(0).partial_shape.is_static:
        held, settings = node.input_value(1).get_node(), node.get_attributes()
        weights = held.data if held.get_type_name() == "Constant" else np.empty(0)
        if kind == "Convolution" and weights.ndim == 4:
            return weights
        if kind == "MatMul" and weights.ndim == 2 and not settings["transpose_a"]:
            return (weights if settings["transpose_b"] else weights.T)[..., None, None]
    return np.empty(0)


def _work(node: Any) -> int:
    return math.prod(node.output(0).shape) * _weights(node)[0].size


def _gains(node: Any) -> bool:
    """A convolution's padding stays zero only if its input has no negative values."""
    (outputs, inputs, *_), before = _weights(node).shape, node.input_value(0).get_node()
    while before.get_type_name() == "MaxPool":
        before = before.input_value(0).get_node()
    is_possible = node.get_type_name() == "MatMul" or before.get_type_name() == "Relu"
    return is_possible and min(outputs, inputs) >= NARROWEST and inputs % 4 == 0


def _dense(node: Any, weights: np.ndarray, shares: np.ndarray, mean: np.ndarray) -> Any:
    """Each token has a range of its own. As a convolution, it runs twice as fast with AVX2."""
    x, (constant, rounded) = (
        op.add(op.multiply(node.input_value(0), 1 / shares), -mean),
        _rounded(weights),
    )
    low = op.reduce_min(x, [-1], True)
    step = _step(op.subtract(op.reduce_max(x, [-1], True), low))
    codes = op.reshape(_codes(op.subtract(x, low), step), [1, 1, -1, len(mean)], False)
    y = op.convolution(op.transpose(codes, [0, 3, 1, 2]), constant, [1, 1], [0, 0], [0, 0], [1, 1])
    y = op.reshape(op.transpose(y, [0, 2, 3, 1]), list(node.output(0).shape), False)
    y = op.add(op.multiply(y, step), op.multiply(low, rounded.sum((1, 2, 3))))
    return op.add(y, weights[..., 0, 0] @ mean)


def _convolution(node: Any, weights: np.ndarray, shares: np.ndarray, mean: np.ndarray) -> Any:
    """Each image has a range of its own; or each pixel, where the layer mixes none."""
    x = op.multiply(node.input_value(0), 1 / shares[None, :, None, None])
    constant, rounded = _rounded(weights)
    is_pointwise = weights.shape[2:] == (1, 1) and list(x.shape)[2:] == list(node.shape)[2:]
    step = _step(op.reduce_max(x, [1] if is_pointwise else [1, 2, 3], True))
    y = op.multiply(op.convolution(_codes(x, step), constant, **node.get_attributes()), step)
    return op.add(y, ((weights - rounded).sum((2, 3)) @ mean)[None, :, None, None])


def _step(span: Any) -> Any:
    return op.add(op.multiply(span, _ONE / _TOP), _TINY)


def _codes(x: Any, step: Any) -> Any:
    return op.fake_quantize(op.multiply(x, op.divide(_ONE, step)), _ZERO, _TOP, _ZERO, _TOP, 256)


def _rounded(weights: np.ndarray) -> tuple[Any, np.ndarray]:
    """As a constant of the graph, and as the values that it stands for.

    Without VNNI, the products of two neighbouring inputs are added in 16 bits. So that this never
    overflows, it is each such pair of weights that has to fit in 8.
    """
    each, pairs = np.abs(weights), np.abs(weights[:, ::2] + weights[:, 1::2])
    largest = np.maximum(*(own.max((1, 2, 3), keepdims=True) for own in (each, pairs)))
    scale = np.where(largest > 0, largest / 127, 1).astype(np.float32)
    codes = np.rint(weights / scale).astype(np.int8)
    return op.multiply(op.convert(op.constant(codes), np.float32), scale), codes * scale


def _channels(model: Model, layers: list[Any], images: np.ndarray) -> Iterator[tuple[Any, Any]]:
    """For each layer, its inputs' means and usual peaks, channel by channel."""
    outputs = []
    for node in layers:
        x = node.input_value(0)
        axes = list(range(len(x.shape) - 1)) if node.get_type_name() == "MatMul" else [0, 2, 3]
        outputs += [op.reduce_mean(x, axes), op.reduce_max(op.abs(x), axes)]
    found = _outputs(Model(outputs, model.get_parameters()).clone(), images)
    means = [np.mean(each, axis=0) for each in zip(*found, strict=True)]
    return zip(means[::2], means[1::2], strict=True)


def _rows(model: Model, images: np.ndarray) -> np.ndarray:
    found = _outputs(model, images)
    return np.array([np.concatenate([o[0] for o in each if o.ndim == 2]) for each in found])


def _outputs(model: Model, images: np.ndarray) -> list[tuple[np.ndarray, ...]]:
    run, shape = Core().compile_model(model, "CPU", _EXACT), tuple(model.inputs[0].shape)
    return [run(np.resize(image, shape)).to_tuple() for image in images]


def _generated(count: int, size: int) -> Iterator[np.ndarray]:
    """Clouds from rough to smooth, grey and coloured, some with edges.

    A change here changes every network's 8-bit features a little, and so those of stored sets.
    """
    rng = np.random.RandomState(0)  # whose numbers NumPy promises never to change
    frequencies = np.hypot(np.fft.fftfreq(size)[:, None], np.fft.rfftfreq(size)) + 1 / size
    for number in range(count):
        waves = np.fft.rfft2(rng.normal(size=(3, size, size))) / frequencies ** (1 + number % 4 / 3)
        clouds, is_coloured = np.fft.irfft2(waves, (size, size)), number % 2
        clouds = (clouds - clouds.mean((1, 2), keepdims=True)) / clouds.std()
        clouds = clouds[:1] + is_coloured * clouds / 2
        clouds = clouds if number % 3 else np.where(clouds[0] > 0, clouds, clouds / 5 - 1)
        level = rng.uniform(80, 180, (3 if is_coloured else 1, 1, 1))
        yield (
            (level + rng.uniform(20, 60) * clouds).clip(0, 255).transpose(1, 2, 0).astype(np.uint8)
        )
