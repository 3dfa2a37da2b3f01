"""Small PyTorch models with random weights, written the way people write them."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torch import nn

Forward = Callable[..., Any]
Shape = tuple[int | str, ...]


@dataclass(frozen=True)
class Case:
    """A model and its inputs. In a shape, time is "T" or a multiple such as "4*T"."""

    build: Callable[[], Forward]
    inputs: dict[str, Shape]
    length: int = 150
    # Steps of T after which the model's pattern of strides repeats.
    period: int = 1
    # If the model cannot stream, a regular expression for the node to blame.
    refused: str = ""
    # The least T that Pulsed takes, where the model slices a fixed number of steps.
    shortest: int = 1
    # Steps by which the graph's structure asks for more look-ahead than its values need.
    slack: int = 0
    # The number of tokens, if the inputs are int64.
    tokens: int = 0
    # A step model's outputs, by position, and the inputs that they return to.
    carry: dict[int, str] = field(default_factory=dict)
    # A window model's window and hop.
    window: tuple[int, int] | None = None


CASES: dict[str, Case] = {}


def case(x: Shape, more: dict[str, Shape] | None = None, **how: Any) -> Callable[[Any], Any]:
    """Register a function that makes layers, and returns a forward function over them."""

    def register(build: Callable[[], Forward]) -> Callable[[], Forward]:
        CASES[build.__name__] = Case(build, {"x": x, **(more or {})}, **how)
        return build

    return register


class Model(nn.Module):
    """Owns the layers that a forward function closes over, as the exporters require."""

    def __init__(self, run: Forward) -> None:
        super().__init__()
        self.run = run
        if inspect.isfunction(run):
            for name, value in inspect.getclosurevars(run).nonlocals.items():
                if isinstance(value, nn.Module):
                    self.add_module(name, value)

    def forward(self, *inputs: Any) -> Any:
        return self.run(*inputs)
