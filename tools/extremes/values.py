"""Operators over huge, tiny, denormal, zero, infinite and missing values, and the limits of integers."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from . import Array, Case, named

SIZES = [0, 1e-45, 1e-39, 1.2e-38, 1e-20, 1e-7, 0.3, 0.5, 1, 1.5, 2, 2.5, 3, 9, 17, 20, 50, 87, 88.5, 89, 100, 104]
SIZES += [1e4, 2**24, 2**31, 1e12, 1e19, 1e30, 3.4e38, np.inf]
FEW_SIZES = [0, 1e-45, 1e-20, 0.5, 1, 2, 3, 7.5, 2**24, 1e30, 3.4e38, np.inf]
INTEGERS: list[Any] = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.int64]
NUMBERS: list[Any] = [np.float32, np.float64, np.float16, *INTEGERS]

PLAIN = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor HardSwish Identity Dropout IsNaN Log
Log1p Mish Neg Reciprocal Relu Round Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh"""
ALPHAS: list[dict[str, Any]] = [{}, *({"alpha": alpha} for alpha in (0.0, 0.25, 3.0, -2.0))]
WITH_ATTRIBUTES: dict[str, list[dict[str, Any]]] = {
    "Celu": [a for a in ALPHAS if a != {"alpha": 0.0}],
    "Elu": ALPHAS,
    "LeakyRelu": ALPHAS,
    "Swish": ALPHAS,
    "ThresholdedRelu": ALPHAS,
    "Selu": [*ALPHAS, {"gamma": -1.0}, {"gamma": 0.0}],
    "HardSigmoid": [*ALPHAS, {"beta": -3.0}, {"beta": 0.0}],
    "Gelu": [{}, {"approximate": "tanh"}],
    "IsInf": [{"detect_negative": a, "detect_positive": b} for a in (0, 1) for b in (0, 1)],
    "Shrink": [{}, {"lambd": 0.0, "bias": 2.0}, {"lambd": 2.0, "bias": -1.5}, {"lambd": -1.0, "bias": 1.0}],
}
OF_TWO = "Add Sub Mul Div Pow Mod Min Max Sum Mean PRelu Equal Less LessOrEqual Greater GreaterOrEqual"
REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"


def extremes(dtype: Any, sizes: list[float] = SIZES) -> Array:
    """A column of values. Doubles are ones that float32 holds, since signals come as that."""
    if dtype is np.bool_:
        return np.array([[False], [True]])
    if dtype in INTEGERS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = {low, low + 1, -7, -2, -1, 0, 1, 2, 3, 100, high // 2 + 1, high - 1, high}
        return np.array([[value] for value in sorted(values) if value >= low], dtype)
    column = np.array([*sizes, *(-float(size) for size in sizes), np.nan], np.float32)[:, None]
    return column.astype(dtype)


def of_one() -> Iterator[Case]:
    for name, dtype in itertools.product([*PLAIN.split(), *WITH_ATTRIBUTES], NUMBERS):
        for attributes in WITH_ATTRIBUTES.get(name, [{}]):
            case = Case(named(name, dtype, attributes), opset={"Swish": 24, "Expm1": 29, "Log1p": 29}.get(name, 22))
            values = extremes(dtype)
            if name == "Shrink" and dtype in INTEGERS:
                values = values[np.abs(values.astype(float)) < 120][:, None]  # It goes through a float.
            if name == "Sign" and dtype is np.float16:
                case.disputed = "It gives 0 for a NaN of this type alone."
            case.op(name, case.signal(values), **attributes)
            yield case


def tails() -> Iterator[Case]:
    """A logarithm turns a function's relative error into one that the tolerance sees."""
    far, near = -np.geomspace(1, 95, 60), np.geomspace(1e-35, 1, 60)
    for name in ["Exp", "Softplus", "Mish", "Tanh", "Erf", "Sinh", "Asinh", "Atan", "Sin", "Softsign", "Sqrt"]:
        case = Case(named(name, "tail"))
        # onnxruntime's Mish is 1% off once the softplus inside it is denormal.
        values = {"Exp": far, "Softplus": far, "Mish": far[far > -87]}.get(name, near)
        x = case.signal(values.astype(np.float32)[:, None])
        case.op("Log", case.op("Abs", case.op(name, x)))
        yield case
    for name in ("Softmax", "LogSoftmax"):
        case = Case(named(name, "tail"))
        y = case.op(name, case.signal(np.stack([far, 0 * far, far / 2], 1).astype(np.float32)))
        if name == "Softmax":
            case.op("Log", y)
        yield case


def pairs(dtype: Any, other: Any = None) -> tuple[Array, Array]:
    a, b = extremes(dtype, FEW_SIZES), extremes(other or dtype, FEW_SIZES)
    return np.repeat(a, len(b), 0), np.tile(b, (len(a), 1))


def of_two() -> Iterator[Case]:
    for name, dtype in itertools.product(OF_TWO.split(), NUMBERS):
        for attributes in [{"fmod": 0}, {"fmod": 1}] if name == "Mod" else [{}]:
            a, b = pairs(dtype)
            if dtype in INTEGERS and name in ("Div", "Mod"):
                defined = (b != 0) & ((b != -1) | (a != np.iinfo(dtype).min))  # The others trap.
                a, b = a[defined][:, None], b[defined][:, None]
            if dtype in INTEGERS and name == "Pow":
                defined = (np.abs(a.astype(float) ** b.astype(float)) < 2**31) & (np.abs(b.astype(float)) < 2**31)
                a, b = a[defined][:, None], b[defined][:, None]
            case = Case(named(name, dtype, attributes))
            case.op(name, case.signal(a), case.signal(b), **attributes)
            yield case
    for name in ("And", "Or", "Xor"):
        case = Case(name)
        a, b = pairs(np.bool_)
        case.op(name, case.signal(a), case.op("Not", case.signal(b)))
        yield case


def with_constants() -> Iterator[Case]:
    """The planner treats a constant operand apart, and folds it into a product before it."""
    numbers = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 3.0, 1e-30, 1e30, np.inf, -np.inf, np.nan]
    for name, number in itertools.product(["Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "PRelu"], numbers):
        case = Case(named(name, "by", number))
        case.op(name, case.signal(extremes(np.float32)), number)
        yield case
        case = Case(named(name, "of a product by", number))
        rows = np.array([[0, 0], [1, 1], [1, -3], [-2, 0.5], [1e-9, 0], [1e7, 1]], np.float32)
        case.op(name, case.op("MatMul", case.signal(rows), [[1.0, 0.0, -2.0], [1.0, 0.5, 4.0]]), number)
        yield case
    for dtype, (low, high) in itertools.product(NUMBERS, [(1, 3), (3, 1), (None, 2), (2, None), (None, None)]):
        case = Case(named("Clip", dtype, low, high))
        case.op("Clip", case.signal(extremes(dtype)), *("" if x is None else dtype(x) for x in (low, high)))
        yield case
    for dtype in NUMBERS:
        case = Case(named("Where", dtype))
        a, b = pairs(dtype)
        case.op("Where", case.signal(np.arange(len(a))[:, None] % 3 == 0), case.signal(a), case.signal(b))
        yield case
    for base, exponent in itertools.permutations([np.float32, np.float64, np.int32, np.int64], 2):
        case = Case(named("Pow", base, exponent))
        bases, exponents = np.array([[2], [3], [-3], [7], [16777217]], base), np.array([[0.5], [5], [3], [11], [1]])
        case.op("Pow", case.signal(bases), case.signal(exponents.astype(exponent)))
        yield case


def casts() -> Iterator[Case]:
    for source, target in itertools.product([*NUMBERS, np.bool_], repeat=2):
        values = extremes(source)
        if target in INTEGERS and values.dtype.kind == "f":
            # ONNX leaves the others undefined, and onnxruntime's differ from CPU to CPU.
            values = values[np.abs(values.astype(float)) < (2**63 if target is np.int64 else 2**31)][:, None]
        case = Case(named("Cast", source, target))
        case.cast(case.signal(values), target)
        yield case
        case = Case(named("CastLike", source, target, "and back"))
        case.cast(case.op("CastLike", case.signal(values), target(0)), np.float32)
        yield case


def in_other_types() -> Iterator[Case]:
    """Chains whose result tells in which type the steps between were computed."""
    noise = np.random.default_rng(0).standard_normal((200, 4)).astype(np.float32)
    offsets: dict[Any, float] = {np.float64: 1e9, np.float16: 100, np.uint8: 250, np.int16: 32760}
    for dtype, offset in offsets.items():
        middles: dict[str, tuple[Any, ...]] = {
            "Identity": (),
            "CumSum": (0,),
            "ReduceSum": ([1],),
            "ReduceMean": ([1],),
            "ReduceMax": ([1],),
            "MatMul": (np.eye(4, dtype=dtype),),
            "Gather": ([1, 0, 1],),
            "Pad": ([2, 0, 0, 0], dtype(offset)),
            "Sin": (),
            "Softmax": (),
            "LogSoftmax": (),
            "LayerNormalization": (np.ones(4, dtype),),
        }
        if dtype is np.float16:
            del middles["LayerNormalization"]  # onnxruntime rounds for it, and for none of the others.
        for name, more in middles.items():
            case = Case(named(name, "between offsets in", dtype), by_step=False)
            x = case.signal(np.abs(noise) * 5)
            y = case.op(name, case.op("Add", case.cast(x, dtype), dtype(offset)), *more)
            if name in ("Identity", "ReduceMean", "ReduceMax", "MatMul", "Gather", "Pad"):
                y = case.op("Sub", y, dtype(offset))
            case.cast(y, np.float32)
            yield case


def rows_of(dtype: Any, width: int) -> Array:
    """Ordinary rows with one extreme at each end or in the middle, and rows of nothing but one."""
    ordinary = (np.arange(width) % 3 + 1).astype(dtype)
    rows = []
    for value in extremes(dtype, [0, 1e-45, 1e-20, 1, 100, 1e15, np.inf]).ravel():
        rows.append(np.full(width, value))
        for place in (0, width // 2, width - 1):
            rows.append(np.where(np.arange(width) == place, value, ordinary))
    return np.array(rows, dtype)


def reduces_without_overflow(name: str, rows: Array) -> Array:
    """ONNX does not define the others. Pulsed wraps around, as PyTorch does, and onnxruntime saturates."""
    sizes = np.abs(rows.astype(float))
    bound = {"ReduceProd": sizes.prod(1), "ReduceSumSquare": (sizes**2).sum(1)}.get(name, sizes.sum(1))
    defined = rows.astype(float).sum(1) > 0 if name == "ReduceLogSum" else True
    return np.array((bound < 2**31 - 1) & defined | (name in ("ReduceMax", "ReduceMin")))


def over_rows() -> Iterator[Case]:
    for width, dtype in itertools.product((1, 3, 37), (np.float32, np.float64, np.int32, np.int64, np.uint8)):
        ones, vector = np.ones(width, dtype), np.arange(width).astype(dtype)
        operators: list[tuple[str, tuple[Any, ...], dict[str, Any]]] = [
            *((f"Reduce{kind}", ([1],), {}) for kind in REDUCTIONS.split()),
            *((name, (), {"axis": 1, "select_last_index": last}) for name in ("ArgMax", "ArgMin") for last in (0, 1)),
            *(("CumSum", (1,), {"exclusive": a, "reverse": b}) for a in (0, 1) for b in (0, 1)),
            *(("LpNormalization", (), {"p": p}) for p in (1, 2)),
            ("Softmax", (), {}),
            ("LogSoftmax", (), {}),
            ("LayerNormalization", (ones, vector), {}),
            ("RMSNormalization", (ones,), {}),
            ("BatchNormalization", (ones, vector, vector, vector), {"epsilon": 1e-3}),
            ("MatMul", (np.eye(width, 2 * width).astype(dtype),), {}),
            ("Gemm", (np.ones((2, width), dtype), ones[:1]), {"transB": 1, "alpha": -2.0, "beta": 0.0}),
            ("Einsum", (ones,), {"equation": "ti,i->t"}),
        ]
        for name, more, attributes in operators:
            case = Case(named(name, dtype, width, attributes), opset=23)
            rows = rows_of(dtype, width)
            if name.startswith("Reduce") and dtype in INTEGERS:
                rows = rows[reduces_without_overflow(name, rows)]
            if name == "LogSoftmax" and dtype is np.float64:
                rows = rows[(rows < np.inf).all(1)]  # It clamps the exponent, and so gives numbers for NaN.
            if name in ("ReduceMax", "ReduceMin"):
                case.disputed = "Whether a NaN counts depends on its place."
            case.op(name, case.signal(rows), *more, **attributes)
            yield case
        for largest in (0, 1):
            case = Case(named("TopK", dtype, width, largest))
            case.several(2, "TopK", case.signal(rows_of(dtype, width)), [min(width, 2)], largest=largest)
            yield case


def over_windows() -> Iterator[Case]:
    rows, window = rows_of(np.float32, 8)[:, None, :], {"pads": [1, 1], "kernel_shape": [3]}
    weights = np.array([[[1, 0, -2]], [[0.5, 1, 1]]], np.float32)
    operators: list[tuple[str, tuple[Any, ...], dict[str, Any]]] = [
        ("MaxPool", (), window),
        ("AveragePool", (), window),
        ("GlobalMaxPool", (), {}),
        ("GlobalAveragePool", (), {}),
        ("Conv", (weights, [1.0, 1e6]), window),
        ("ConvTranspose", (weights[:1], [1.0]), {"strides": [2]}),
        ("InstanceNormalization", ([2.0], [1.0]), {}),
        ("GroupNormalization", ([2.0], [1.0]), {"num_groups": 1}),
        ("Resize", ("", [1.0, 1.0, 2.0]), {}),
    ]
    for name, more, attributes in operators:
        case = Case(named(name, "of extremes"))
        # onnxruntime's pools skip NaN and stop short of -Inf, and its mean of huge values is too coarse to subtract.
        unusable = ~(rows > -np.inf) & ("MaxPool" in name) | (np.abs(rows) == 1e15) & (name == "InstanceNormalization")
        case.op(name, case.signal(rows[~unusable.any((1, 2))]), *more, **attributes)
        yield case
    random = np.random.default_rng(1)
    for name, gates in {"RNN": 1, "GRU": 3, "LSTM": 4}.items():
        case = Case(named(name, "of extremes"))
        x = case.signal(extremes(np.float32, [size for size in SIZES if size < 1e20])[:-1, :, None])
        w, r = (random.standard_normal((1, gates * 5, size)).astype(np.float32) / 2 for size in (1, 5))
        case.op(name, x, w, r, hidden_size=5, linear_before_reset=1 if name == "GRU" else None)
        yield case


FAMILIES = (of_one, tails, of_two, with_constants, casts, in_other_types, over_rows, over_windows)
