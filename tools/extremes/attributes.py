"""Operators with odd attributes, drawn at random. Most work along time in half of their cases."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from . import Array, Case

FAR = 2**63 - 1
PADDINGS = ["NOTSET", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"]
COORDINATES = "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric tf_half_pixel_for_nn"
SCALES = [0.25, 0.3, 1 / 3, 0.5, 0.6, 0.7, 0.9, 1, 1.01, 1.1, 1.25, 1.5, 1.7, 2, 2.5, 3]


class Draw(Case):
    """A case with a seed of its own."""

    def __init__(self, name: str) -> None:
        super().__init__(name, by_step=False)
        self.random = random.Random(name)

    def pick(self, *choices: Any) -> Any:
        return self.random.choice(choices)

    def number(self, least: int, most: int) -> int:
        return self.random.randint(least, most)

    def numbers(self, count: int, least: int, most: int) -> list[int]:
        return [self.number(least, most) for _ in range(count)]

    def noise(self, *shape: int) -> Array:
        return np.random.default_rng(self.number(0, 10**9)).standard_normal(shape).astype(np.float32)

    def input(self, *shape: int, along: int = 0) -> str:
        """A signal whose time is its first axis or, at random, the one that the operator works along."""
        axis = self.pick(0, along) % len(shape)
        self.may_be_refused |= axis != 0
        return self.signal(self.noise(*shape), axis)

    def window(self, axes: int) -> dict[str, Any]:
        kernel, padding = self.numbers(axes, 1, 4), self.pick(*PADDINGS)
        strides = self.numbers(axes, 1, 4)
        self.may_be_refused |= "SAME" in padding and int(max(np.subtract(strides, kernel))) > 1
        return {
            "kernel_shape": kernel,
            "strides": strides,
            "dilations": self.numbers(axes, 1, 3) if padding in ("NOTSET", "VALID") else None,
            "auto_pad": padding,
            "pads": [self.number(0, size - 1) for size in kernel * 2] if padding == "NOTSET" else None,
        }


def conv(d: Draw) -> None:
    axes, groups, channels, outputs = d.pick(1, 1, 2), d.number(1, 3), d.number(1, 3), d.number(1, 3)
    x, window = d.input(2, groups * channels, *d.numbers(axes, 10, 19), along=2), d.window(axes)
    if window["pads"]:
        window["pads"] = d.numbers(2 * axes, 0, 6)
    weights = d.noise(groups * outputs, channels, *window["kernel_shape"])
    d.op("Conv", x, weights, d.noise(groups * outputs), group=groups, **window)


def conv_transpose(d: Draw) -> None:
    axes, groups, channels, outputs = d.pick(1, 1, 2), d.number(1, 2), d.number(1, 3), d.number(1, 3)
    sizes, window = d.numbers(axes, 7, 12), d.window(axes)
    window["output_padding"] = [d.number(0, stride - 1) for stride in window["strides"]]
    x = d.input(2, groups * channels, *sizes, along=2)
    if d.number(0, 3) == 0 and not d.may_be_refused:
        spans = zip(sizes, window["strides"], window["kernel_shape"], strict=True)
        window["output_shape"] = [(size - 1) * stride + kernel + d.number(-3, 1) for size, stride, kernel in spans]
    weights = d.noise(groups * channels, outputs, *window["kernel_shape"])
    d.op("ConvTranspose", x, weights, d.noise(groups * outputs), group=groups, **window)


def pool(d: Draw) -> None:
    axes, name = d.pick(1, 1, 2), d.pick("MaxPool", "AveragePool")
    x, counts = d.input(2, 2, *d.numbers(axes, 10, 19), along=2), d.number(0, 1) if name == "AveragePool" else None
    d.op(name, x, ceil_mode=d.number(0, 1), count_include_pad=counts, **d.window(axes))


def resize(d: Draw) -> None:
    sizes, scales = d.numbers(2, 1, 40), [d.pick(*SCALES), d.pick(1, 1, *SCALES)]
    x, d.opset = d.input(1 + d.number(0, 1), 2, *sizes, along=2), d.pick(9, 10, 18, 19, 19, 19)
    mode, all_scales = d.pick("nearest", "linear"), np.array([1, 1, *scales], np.float32)
    if d.opset < 11:
        d.op("Upsample" if d.opset == 9 else "Resize", x, all_scales, mode=mode)
        return
    how = {
        "mode": mode,
        "nearest_mode": d.pick("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
        "coordinate_transformation_mode": d.pick(*COORDINATES.split()),
    }
    if d.may_be_refused or d.number(0, 1):
        d.op("Resize", x, "", all_scales, **how)
    else:
        policy = d.pick("stretch", "stretch", "not_larger", "not_smaller")
        d.op("Resize", x, "", "", d.numbers(2, 1, 60), axes=[2, 3], keep_aspect_ratio_policy=policy, **how)


def pad(d: Draw) -> None:
    x, mode = d.input(3, 9, along=1), d.pick("constant", "edge", "reflect", "wrap")
    d.op("Pad", x, d.numbers(2, -3, 5), d.pick(0.0, -np.inf, np.nan, 7.0), [d.pick(1, -1)], mode=mode)


def slice_(d: Draw) -> None:
    start, end = (d.pick(d.number(-14, 14), d.number(-14, 14), FAR, -FAR - 1, 2**31, -(10**9)) for _ in range(2))
    d.op("Slice", d.input(3, 11, along=1), [start], [end], [d.pick(1, -1)], [d.pick(1, 1, 2, 5, -1, -3, 2**31, -FAR)])


def split(d: Draw) -> None:
    x, count = d.input(3, 11, along=1), d.number(1, 4)
    if d.number(0, 1):
        d.several(count, "Split", x, axis=-1, num_outputs=count)
    else:
        d.op("Concat", *reversed(d.several(3, "Split", x, [count, 0, 11 - count], axis=1)), axis=-1)


def rearrange(d: Draw) -> None:
    x, mode = d.input(3, 8, 2, 4), d.pick("DCR", "CRD")
    choices: list[tuple[str, tuple[Any, ...], dict[str, Any]]] = [
        ("Reshape", (d.pick([0, -1], [-1, 0, 8], [0, 0, 0, 0, 1], [0, 4, -1, 1]),), {}),
        ("Flatten", (), {"axis": d.number(-3, 4)}),
        ("Unsqueeze", (d.pick([-1, 1], [5, -4], [0]),), {}),
        ("Transpose", (), {"perm": d.pick(None, d.random.sample(range(4), 4))}),
        ("DepthToSpace", (), {"blocksize": d.number(1, 2), "mode": mode}),
        ("SpaceToDepth", (), {"blocksize": d.number(1, 2)}),
        ("Tile", ([1, *d.numbers(3, 1, 3)],), {}),
        ("Expand", (d.pick([1], [2, 1, 1, 1, 1], [1, 8, 1, 4]),), {}),
        ("Trilu", (d.pick(-9, -1, 0, 2, 2**40, FAR),), {"upper": d.number(0, 1)}),
    ]
    name, more, attributes = d.pick(*choices)
    d.op("Squeeze", d.op("Unsqueeze", d.op(name, x, *more, **attributes), [-1]), [-1])


def gather(d: Draw) -> None:
    x, dtype = d.input(3, 5, 4, along=1), d.pick(np.int32, np.int64)
    d.op("Gather", x, np.array(d.numbers(6, -5, 4), dtype).reshape(d.pick([6], [2, 3]))[d.pick(0, ...)], axis=-2)


def by_elements(d: Draw) -> None:
    reduction, name = d.pick("none", "add", "mul", "min", "max"), d.pick("Gather", "Scatter")
    places = np.array([[d.random.sample(range(4), 2) for _ in range(5)] for _ in range(3)]) - 4 * d.number(0, 1)
    x = d.input(3, 5, 4)
    if name == "Gather":
        d.op("GatherElements", x, d.signal(places), axis=-1)
    elif d.number(0, 3) == 0:
        d.opset = 10
        d.op("Scatter", x, d.signal(places), d.input(3, 5, 2), axis=2)
    else:
        repeats = places if reduction == "none" else places // 2
        d.op("ScatterElements", x, d.signal(repeats), d.input(3, 5, 2), axis=2, reduction=reduction)
    d.may_be_refused = True


def by_tuples(d: Draw) -> None:
    x, places = d.op("Transpose", d.input(3, 5, 4), perm=[2, 1, 0]), np.array([[-1, 0], [2, -5], [0, 3]])
    if d.number(0, 1):
        d.op("GatherND", x, places[:, : d.number(1, 2)])
    else:
        updates = d.op("Transpose", d.input(3, 3))
        d.op("ScatterND", x, places, updates, reduction=d.pick("none", "add", "mul", "min", "max"))


def one_hot(d: Draw) -> None:
    places = np.array(d.numbers(12, -7, 7), d.pick(np.int64, np.float32)).reshape(6, 2)
    d.op("OneHot", d.signal(places), d.pick(np.int64, np.float32)(d.number(1, 5)), [-2.0, np.inf], axis=d.number(-3, 2))


def reduce(d: Draw) -> None:
    name = d.pick("L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
    axes = np.array(d.pick([], [1], [-1, 1], [3, 2, 1]), np.int64)
    d.op(f"Reduce{name}", d.input(3, 2, 1, 9), axes, keepdims=d.number(0, 1), noop_with_empty_axes=1)


def normalize(d: Draw) -> None:
    x, axis, epsilon = d.input(3, 4, 6), d.pick(1, 2, -1, -2), d.pick(0.0, 1e-12, 10.0)
    name = d.pick("Softmax", "LogSoftmax", "LayerNormalization", "RMSNormalization", "GroupNormalization")
    if name.endswith("Softmax"):
        d.opset = d.pick(11, 13)
        d.op(name, x, axis=axis)
    elif name == "GroupNormalization":
        d.op(name, x, d.noise(4), d.noise(4), num_groups=d.pick(1, 2, 4), epsilon=epsilon)
    else:
        d.opset, outputs = 23, 1 if name == "RMSNormalization" else d.pick(1, 3)
        d.several(outputs, name, x, d.noise(*(3, 4, 6)[axis:]), axis=axis, epsilon=epsilon)


def recurrent(d: Draw) -> None:
    name, direction = d.pick("RNN", "GRU", "LSTM"), d.pick("forward", "forward", "reverse", "bidirectional")
    gates, functions = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[name]
    ways, d.may_be_refused = 1 + (direction == "bidirectional"), direction != "forward"
    how: dict[str, Any] = {"direction": direction, "clip": d.pick(None, None, 0.5)}
    if d.number(0, 1):
        function = d.pick("Relu", "Softsign", "Softplus", "HardSigmoid", "LeakyRelu", "Elu", "ScaledTanh", "Affine")
        how["activations"] = [*["Sigmoid"] * (functions > 1), *[function] * max(functions - 1, 1)] * ways
        how["activation_alpha"] = how["activation_beta"] = [0.4] * functions * ways
    if name != "RNN":
        how["linear_before_reset" if name == "GRU" else "input_forget"] = d.number(0, 1)
    more = [d.noise(ways, 2 * gates * 3), "", d.noise(ways, 2, 3)]
    if name == "LSTM":
        more += [d.noise(ways, 2, 3), d.pick("", d.noise(ways, 9))]
    w, r = d.noise(ways, gates * 3, 4), d.noise(ways, gates * 3, 3) / 3
    d.several(2, name, d.input(9, 2, 4), w, r, *more, hidden_size=3, **how)


def fourier(d: Draw) -> None:
    size = d.pick(1, 2, 5, 16, 24)
    if d.number(0, 1):
        parts, inverse = d.number(1, 2), d.number(0, 1)
        onesided = d.number(0, 1) * (parts == 1 and not inverse)
        d.op("DFT", d.input(3, 16, parts), size, d.pick(1, -2), inverse=inverse, onesided=onesided)
    else:
        window = d.op(d.pick("HannWindow", "HammingWindow", "BlackmanWindow"), size + 1, periodic=d.number(0, 1))
        d.op("STFT", d.signal(d.noise(1, 70, 1), 1), d.pick(1, 7, 30), window, onesided=d.number(0, 1))


def col2im(d: Draw) -> None:
    block, stride, dilation, pads = d.number(1, 3), d.number(1, 3), d.number(1, 2), d.numbers(2, 0, 2)
    blocks = (9 + sum(pads) - dilation * (block - 1) - 1) // stride + 1
    how = {"strides": [1, stride], "dilations": [1, dilation], "pads": [0, pads[0], 0, pads[1]]}
    d.op("Col2Im", d.input(3, 2 * block, blocks), [1, 9], [1, block], **how)


def attention(d: Draw) -> None:
    d.opset, heads = 23, d.pick(1, 2, 4)
    q, k, v = d.input(3, 4, 5, 4), d.input(3, heads, 5, 4), d.input(3, heads, 5, 2)
    if d.number(0, 2) == 0:
        turned = d.pick(2, 4)
        tables, places = [d.noise(6, turned // 2) for _ in range(2)], np.array(d.numbers(15, 0, 5)).reshape(3, 5)
        d.op("RotaryEmbedding", q, *tables, d.signal(places), interleaved=d.number(0, 1), rotary_embedding_dim=turned)
        return
    mask = d.pick("", d.noise(5, 5), (d.noise(5, 5) > 0) | np.eye(5, dtype=bool))
    how = {"is_causal": d.number(0, 1), "scale": d.pick(None, 2.0), "softcap": d.pick(None, 0.5)}
    d.op("Attention", q, k, v, mask, **how)


def folded(d: Draw) -> None:
    """What is computed at load, added to a signal so that there is one."""
    x, kind = d.input(3, 4, 1), d.pick("Range", "EyeLike", "Shape", "Size", "If", "NonZero")
    if kind == "Range":
        dtype = d.pick(np.float32, np.float64, np.int64)
        y = d.op("Range", *map(dtype, d.pick((0.1, 2.2, 1.05), (5, -4, -2), (0, 0.9, 0.3), (1, 1.3, 0.1))))
    elif kind == "EyeLike":
        y = d.op("EyeLike", np.zeros((4, 3), np.float32), k=d.pick(-5, -1, 2, 2**40))
    elif kind in ("Shape", "Size"):
        y = d.op("Shape", x, start=d.pick(1, -2), end=d.pick(None, 9, -1))
        y = y if kind == "Shape" else d.op("Size", y)
    elif kind == "NonZero":
        y = d.op("NonZero", d.op("ConstantOfShape", [3], value=numpy_helper.from_array(np.array([-2]))))
    else:
        result = helper.make_tensor_value_info("z", 1, None)
        yes, no = (
            helper.make_graph([helper.make_node("Constant", [], ["z"], value_float=v)], "g", [], [result])
            for v in (1.0, 2.0)
        )
        y = d.op("If", bool(d.number(0, 1)), then_branch=yes, else_branch=no)
    d.op("Add", x, d.cast(y, np.float32))


def sequences(d: Draw) -> None:
    parts = d.op("SplitToSequence", d.input(3, 7), d.pick(3, [2, 5]), axis=-1)
    ends = d.op("SequenceConstruct", d.op("SequenceAt", parts, -1), d.op("SequenceAt", parts, d.pick(-1, 0)))
    d.op("ConcatFromSequence", ends, axis=d.pick(1, -1))


def edited_sequence(d: Draw) -> None:
    x = d.input(3, 2)
    items = d.op("SequenceInsert", d.op("SequenceInsert", d.op("SequenceEmpty"), x), d.op("Neg", x))
    items = d.op("SequenceInsert", items, d.op("Abs", x), np.int64(d.number(-2, 2)))
    items = d.op("SequenceErase", items, *d.pick([], [np.int64(d.number(-3, 2))]))
    d.op("Mul", d.op("ConcatFromSequence", items, axis=-1), d.cast(d.op("SequenceLength", items), np.float32))


def reverse_sequence(d: Draw) -> None:
    x = d.signal(d.noise(3, 3, 5), 2)
    batch = d.number(0, 1)
    d.op("ReverseSequence", x, d.numbers(3, 0, 3), batch_axis=batch, time_axis=1 - batch)


def mel_weights(d: Draw) -> None:
    size, rate = d.pick(16, 63, 256, 399, 512), d.pick(8000, 16000, 22050)
    edges = d.pick(0.0, 20.0, 80.0, 300.0), d.pick(rate / 2 - 100, 3000.0, 3800.0)
    d.may_be_refused = edges[0] > 0 and (size + 1) * edges[0] % rate == 0
    weights = d.op("MelWeightMatrix", d.pick(1, 8, 40), size, rate, *edges)
    d.op("Add", d.signal(d.noise(2, 1, 1)), weights)


def loop(d: Draw) -> None:
    """A leaky sum, by Scan or Loop, along time or across the features."""
    x, axis = d.signal(d.noise(d.number(1, 9), 3)), d.number(0, 1)
    initial = d.op("Gather", x, 0, axis=axis)
    leaky = [helper.make_node("Mean", ["sum", "row"], ["next"]), helper.make_node("Neg", ["next"], ["out"])]
    state, row, *results = (helper.make_tensor_value_info(name, 1, None) for name in ("sum", "row", "next", "out"))
    if d.number(0, 1):
        backward = [d.number(0, 1)], [d.number(0, 1)]
        d.may_be_refused = axis == 0 and backward != ([0], [0])
        ways = {"scan_input_directions": backward[0], "scan_output_directions": backward[1]}
        axes = {"scan_input_axes": [axis - d.pick(0, 2)], "scan_output_axes": [d.number(-2, 1)]}
        body = helper.make_graph(leaky, "body", [state, row], results)
        d.several(2, "Scan", initial, x, body=body, num_scan_inputs=1, **ways, **axes)
    else:
        step = helper.make_tensor_value_info("step", 7, [])
        running, goes_on = (helper.make_tensor_value_info(name, 9, []) for name in ("running", "goes on"))
        read = helper.make_node("Gather", [x, "step"], ["row"], axis=axis)
        nodes = [read, *leaky, helper.make_node("Identity", ["running"], ["goes on"])]
        body = helper.make_graph(nodes, "body", [step, running, state], [goes_on, *results])
        d.several(2, "Loop", d.op("Gather", d.op("Shape", x), axis), d.pick("", True), initial, body=body)


DRAWS: dict[Callable[[Draw], None], int] = {
    **dict.fromkeys([conv, conv_transpose, pool, slice_, recurrent], 120),
    **dict.fromkeys([pad, rearrange, reduce, normalize, fourier, folded, by_elements, attention], 50),
    **dict.fromkeys([split, gather, by_tuples, one_hot, col2im, sequences], 20),
    **dict.fromkeys([edited_sequence, reverse_sequence, mel_weights, loop], 30),
    resize: 500,
}


def drawn(times: int) -> Iterator[Case]:
    for build, count in DRAWS.items():
        for seed in range(count * times):
            case = Draw(f"{build.__name__.strip('_')}_{seed}")
            build(case)
            yield case
