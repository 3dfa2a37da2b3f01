"""Models with random weights, to be converted to TFLite."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

FORMS = ("float", "float16", "int8", "uint8", "16x8")
# The converter leaves weights of fewer than 1024 values as floats, so only wide models have a hybrid form.
HYBRID = ("float", "hybrid")


@dataclass
class Case:
    # Takes the steps along time, or None to leave them open. Returns a Keras model or a concrete function.
    build: Callable[[int | None], Any]
    steps: int
    # Whether it is also converted with an open time axis.
    streams: bool
    forms: tuple[str, ...] = FORMS
    # Outputs that return to inputs, by their names in the signature.
    carry: dict[str, str] = field(default_factory=dict)


CASES: dict[str, Case] = {}


def case(
    steps: int, streams: bool = True, forms: tuple[str, ...] = FORMS, carry: dict[str, str] | None = None
) -> Callable[[Callable[[int | None], Any]], Callable[[int | None], Any]]:
    def register(build: Callable[[int | None], Any]) -> Callable[[int | None], Any]:
        CASES[build.__name__] = Case(build, steps, streams, forms, carry or {})
        return build

    return register
