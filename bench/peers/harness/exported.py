# mypy: disable-error-code="import-untyped,import-not-found"
"""The corpus's whole-sequence models, and tract's own pulsing of them."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import tract

from . import forms
from .agreement import PEER_TOLERANCE, Feed, require_agreement
from .calls import TIMED_FEEDS, Call, Examples
from .engines import Tract, open_tract

MOST_PULSES_CHECKED = 2048


@dataclass
class Case:
    folder: Path
    # The time axis of each input and output.
    inputs: dict[str, int]
    outputs: dict[str, int]
    # The first input's steps in a hop, and the most output steps that the signal's end affects.
    stride: int
    lookahead: int

    def examples(self) -> Examples:
        feed, expected = (
            {name: file[name] for name in names}
            for file, names in (
                (np.load(self.folder / "input.npz"), self.inputs),
                (np.load(self.folder / "expected.npz"), self.outputs),
            )
        )
        return Examples(self.folder / "model.onnx", [feed], [expected], {})

    def lengths(self, feed: Feed) -> dict[str, int]:
        return {name: feed[name].shape[axis] for name, axis in self.inputs.items()}

    def time_major(self, results: Feed) -> Feed:
        return {n: np.moveaxis(results[n], axis, 0) for n, axis in self.outputs.items()}


def read_cases(corpus: Path) -> dict[str, Case]:
    folder = corpus / "exported"
    return {
        name: Case(folder / name, c["inputs"], c["outputs"], c["stride"], c["lookahead"])
        for name, c in json.loads((folder / "cases.json").read_text()).items()
        if c["streamable"]
    }


def pulsed_by_tract(case: Case, hops: int, in_hops: bool, simplify: bool) -> Call:
    """Pulse a case so many hops at a time. With in_hops, tract may assume whole hops."""
    examples = case.examples()
    feed = examples.feeds[0]
    lengths = case.lengths(feed)
    first, shortest = next(iter(lengths.values())), min(lengths.values())
    per_hop = {name: case.stride * length // first for name, length in lengths.items()}
    per_symbol = per_hop if in_hops else {n: x // shortest for n, x in lengths.items()}

    source = forms.undeclared(examples.path).SerializeToString()
    model = open_tract(forms.simplified(source) if simplify else source)
    for i, (name, axis) in enumerate(case.inputs.items()):
        sizes = [str(size) for size in feed[name].shape]
        sizes[axis] = f"{per_symbol[name]}*S"
        model.set_input_fact(i, ",".join([*sizes, "f32"]))
    for i in range(len(case.outputs)):
        model.set_output_fact(i, None)
    typed = model.into_model()
    symbols = hops * min(per_hop.values()) // min(per_symbol.values())
    typed.transform(tract.Pulse(symbols, symbol="S"))
    delays = typed.property("pulse.delay").to_numpy()
    session = Tract(typed, list(case.outputs))

    pulses = [
        {
            name: feed[name].take(np.arange(hops * per_hop[name]) + at * per_hop[name], axis)
            for name, axis in case.inputs.items()
        }
        for at in range(0, first // case.stride - hops + 1, hops)[:MOST_PULSES_CHECKED]
    ]
    pieces = []
    for pulse in pulses:
        session.put(pulse)
        session.run()
        pieces.append(case.time_major(session.results()))
    # tract leaves it to its caller to drop the first steps, and is not flushed here.
    for delay, (name, want) in zip(delays, case.time_major(examples.results[0]).items()):
        got = np.concatenate([piece[name] for piece in pieces])[delay:]
        steps = min(len(got), len(want) - case.lookahead)
        require_agreement({name: got[:steps]}, {name: want[:steps]}, PEER_TOLERANCE)
    form = ("simplified" if simplify else "as given") + (", whole hops" if in_hops else "")
    return Call("tract", form, session, pulses[-TIMED_FEEDS:], len(case.outputs))


def pulsing_attempts(case: Case, hops: int) -> list[Callable[[], Call]]:
    return [
        partial(pulsed_by_tract, case, hops, in_hops, simplify)
        for in_hops in ([True, False] if case.stride > 1 else [False])
        for simplify in (False, True)
    ]
