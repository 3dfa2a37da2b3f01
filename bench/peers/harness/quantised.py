"""The corpus's integer models: a TFLite file against LiteRT, and an ONNX file against onnxruntime.

Outputs are judged as the corpus says: equal to LiteRT's reference kernels, or within its bound of the float model.
LiteRT gets the fastest of the forms in litert.py. It takes and gives counts, while Pulsed's time includes
converting from and to floats. onnxruntime cannot stream these files. It is timed on one hop with no history, which
gives wrong output but stands in for a streaming export that got its state for free. Each file is also run whole.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from . import litert
from .agreement import Feed, Refusal
from .calls import TIMED_FEEDS, Call, Examples, attempts
from .engines import open_onnxruntime
from .exported import Case

# LiteRT's fast kernels stray from its reference kernels by up to 18 counts on the corpus.
PEER_COUNTS = 32
# A bound is set by one form of a peer. This leaves room for the others.
PEER_SLACK = 2


@dataclass
class Quantised:
    model: Path
    # The worst error that each output may have. An output without one must be equal.
    bounds: dict[str, float]
    # The export that an ONNX file was quantised from, which knows its time axes.
    original: Case | None

    @property
    def peer(self) -> str:
        return "onnxruntime" if self.original else "litert"

    def arrays(self, name: str) -> Feed:
        return dict(np.load(self.model.with_name(f"{name}.npz")))

    @cached_property
    def scales(self) -> dict[str, tuple[float, int]]:
        return {} if self.original else litert.scales(self.model.read_bytes())

    def save_real_input(self, path: Path) -> None:
        """Pulsed's ports take and give the real numbers that a file's counts stand for."""
        arrays: dict[str, Any] = self.arrays("input")
        for name in arrays.keys() & self.scales:
            scale, zero = self.scales[name]
            arrays[name] = (arrays[name].astype(np.float32) - zero) * scale
        np.savez(path, **arrays)

    def as_counts(self, outputs: Feed) -> Feed:
        return outputs | {n: np.rint(outputs[n] / s) + zero for n, (s, zero) in self.scales.items() if n in outputs}

    def check(self, actual: Feed, of_peer: bool) -> None:
        """Raise a Refusal unless time-major outputs are as close to the corpus's as they must be."""
        expected = self.arrays("expected")
        for name, want in (self.original.time_major(expected) if self.original else expected).items():
            limit = self.bounds.get(name, 0)
            if of_peer:
                limit = PEER_SLACK * limit or PEER_COUNTS
            if name not in actual or actual[name].size != want.size:
                raise Refusal(f"output {name} does not have {want.size} values")
            error = np.abs(actual[name].ravel().astype(float) - want.ravel()).max()
            if not error <= limit:
                raise Refusal(f"output {name} is off by {error:.2g}, where {limit:g} is allowed")

    def whole_attempts(self) -> list[Callable[[], Call]]:
        return self.onnx_attempts(self.arrays("input"))

    def pulse_attempts(self) -> list[Callable[[], Call]]:
        """One invocation of a TFLite file. onnxruntime cannot stream, so it gets one hop with no history."""
        if not self.original:
            return [partial(self.litert_attempt, form) for form in litert.FORMS]
        whole, hop = self.arrays("input"), np.arange(self.original.stride)
        return self.onnx_attempts({name: whole[name].take(hop, axis) for name, axis in self.original.inputs.items()})

    def onnx_attempts(self, feed: Feed) -> list[Callable[[], Call]]:
        assert self.original
        session, names = open_onnxruntime(self.model.read_bytes()), list(self.original.outputs)
        self.check(self.original.time_major(dict(zip(names, session.run(names, self.arrays("input"))))), of_peer=True)
        return attempts("onnxruntime", Examples(self.model, [feed], [dict(zip(names, session.run(names, feed)))], {}))

    def litert_attempt(self, form: str) -> Call:
        session, frames = litert.FORMS[form](self.model.read_bytes()), self.arrays("input")
        feeds, results = [dict(zip(frames, values)) for values in zip(*frames.values())], []
        for feed in feeds:
            session.put(feed)
            session.run()
            results.append(session.results())
        self.check({name: np.stack([result[name] for result in results]) for name in results[0]}, of_peer=True)
        return Call("litert", form, session, feeds[-TIMED_FEEDS:], len(results[0]), idle=litert.idle_call(form))


def read_quantised(corpus: Path, exported: dict[str, Case]) -> dict[str, Quantised]:
    """The cases of the folder edge that are not judged as float models are."""
    found = {}
    for name, case in json.loads((corpus / "edge/cases.json").read_text()).items():
        if case["judge"] != "tolerance":
            (model,) = (corpus / "edge" / name).glob("model.*")
            original = exported[name.rpartition("_")[0]] if model.suffix == ".onnx" else None
            found[name] = Quantised(model, case.get("bound", {}), original)
    return found
