"""Quantised operators at halves, and where their counts saturate. Scales are powers of two, so nothing else rounds."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from . import Case, named

# Products are unsigned on both sides, since onnxruntime's mixed ones saturate on some CPUs.
COUNTS = np.random.default_rng(0).choice(np.array([0, 1, 127, 128, 254, 255], np.uint8), (3, 40, 40))


def conversions() -> Iterator[Case]:
    values = [0, 0.125, 0.375, -0.125, -0.375, 31.875, 63.875, 1e4, -1e4, 3e38, -3e38, np.inf, -np.inf]
    for zero in (np.int8(-5), np.uint8(7), np.int16(300), np.uint16(40000)):
        case = Case(named("QuantizeLinear", type(zero)))
        counts = case.op("QuantizeLinear", case.signal(np.array(values, np.float32)), 0.25, zero)
        case.op("DequantizeLinear", counts, 0.25, zero)
        yield case


def products() -> Iterator[Case]:
    for kind, weights, axis in (("MatMul", COUNTS[1], 1), ("Conv", COUNTS[1:].transpose(1, 2, 0), 2)):
        for zero in map(np.uint8, (0, 128, 255)):
            case = Case(named(f"{kind}Integer", zero), by_step=False)
            case.op(f"{kind}Integer", case.signal(COUNTS[:1], axis), weights, zero, zero)
            yield case

            case = Case(named(f"QLinear{kind}", zero), by_step=False)
            case.op(f"QLinear{kind}", case.signal(COUNTS[:1], axis), 0.5, zero, weights, 0.25, zero, 512.0, np.uint8(9))
            yield case

        # The input is whole numbers that span 255, which any way of finding a scale leaves as they are.
        case = Case(named("DynamicQuantizeLinear", kind), by_step=False)
        signal = case.signal(COUNTS[:1].astype(np.float32) - 100, axis)
        counts, scale, point = case.several(3, "DynamicQuantizeLinear", signal)
        sums = case.cast(case.op(f"{kind}Integer", counts, weights, point, np.uint8(128)), np.float32)
        case.op("Mul", sums, case.op("Mul", scale, 0.25))
        yield case


FAMILIES = (conversions, products)
