"""Timing a peer's calls, and finding its fastest form of a model.

The forms have fixed shapes and no branches, with and without onnxruntime's constant folding. onnxruntime also tries
the unchanged file. For many streams a peer runs a batch, where the model allows one and that is faster. Denormal
numbers are flushed to zero. Only the run call is timed: copying inputs and state in, and outputs out, is free. The
time of the same call on a model that computes nothing is subtracted.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from statistics import median
from time import perf_counter, perf_counter_ns

from . import forms
from .agreement import PEER_TOLERANCE, Feed, Refusal, require_agreement
from .engines import PEERS, Session, Tract

# Few, so that the inputs do not push the weights out of the cache.
TIMED_FEEDS = 8


@dataclass
class Call:
    """One model in one peer, with the inputs that it is timed on."""

    peer: str
    form: str
    session: Session
    feeds: Sequence[Feed]
    outputs: int
    streams: int = 1
    # The same call on a model that computes nothing, unless an ONNX one serves.
    idle: "Call | None" = None


@dataclass
class Examples:
    """Inputs of a model, and what onnxruntime makes of them with the file as it is."""

    path: Path
    feeds: list[Feed]
    results: list[Feed]
    constants: Feed

    @cached_property
    def fixed(self) -> bytes:
        return forms.fixed(self.path, self.feeds[0] | self.constants, self.constants)

    @cached_property
    def simplified(self) -> bytes:
        return forms.simplified(self.fixed)


def time_calls(calls: Sequence[Call], seconds: float) -> list[float]:
    """Run the calls in turn, as a pipeline would, and return each one's median in ns."""
    samples: list[list[int]] = [[] for _ in calls]
    deadline = perf_counter() + seconds
    while not samples[0] or perf_counter() < deadline:
        for call, times in zip(calls, samples):
            # Beside a batch, a model that takes none runs once for each stream.
            for _ in range(max(other.streams for other in calls) // call.streams):
                call.session.put(call.feeds[len(times) % len(call.feeds)])
                run = call.session.run
                start = perf_counter_ns()
                run()
                times.append(perf_counter_ns() - start)
    return [median(times) for times in samples]


@cache
def idle_call(peer: str, inputs: int, outputs: int) -> Call:
    model, feed, results = forms.idle(inputs, outputs)
    return Call(peer, "idle", PEERS[peer](model, feed, results), [feed], outputs)


def overhead(call: Call) -> float:
    """The time of a call that computes nothing: Python's share, and the peer's fixed cost."""
    return time_calls([call.idle or idle_call(call.peer, len(call.feeds[0]), call.outputs)], 0.002)[0]


def net_time(calls: Sequence[Call], seconds: float) -> float:
    """The ns for one pulse of one stream through all the calls, less their overhead."""
    times = zip(calls, time_calls(calls, seconds))
    return sum(max(ns - overhead(call), 1) / call.streams for call, ns in times)


def fastest(attempts: Iterable[Callable[[], Call]]) -> Call:
    """The fastest of the forms that work. If none does, raise the first one's message."""
    calls, messages = [], []
    for attempt in attempts:
        try:
            calls.append(attempt())
        except Exception as error:  # noqa: BLE001 (each peer has exceptions of its own)
            messages.append(str(error))
    if not calls:
        raise Refusal(re.sub(r"\s+", " ", messages[0]).strip()[:300])
    # Two turns each, and the better counts, so that one stall does not decide.
    turns = [(net_time([call], 0.02), i) for i, call in 2 * list(enumerate(calls))]
    return calls[min(turns)[1]]


def attempts(peer: str, examples: Examples, streams: int = 1) -> list[Callable[[], Call]]:
    """Ways to load a model, each of which checks the outputs."""
    feeds, results = examples.feeds, examples.results

    def attempt(form: str) -> Call:
        constants = examples.constants if form == "as given" else {}
        if form == "as given":
            model = examples.path.read_bytes()
        else:
            model = examples.fixed if form == "fixed shapes" else examples.simplified
        load = Tract.afresh if form.endswith("new state") else PEERS[peer]
        session = load(model, feeds[0] | constants, results[0])
        for feed, expected in zip(feeds, results):
            session.put(feed | constants)
            session.run()
            require_agreement(session.results(), expected, PEER_TOLERANCE)
        form += f", batch of {streams}" if streams > 1 else ""
        timed = [feed | constants for feed in feeds[-TIMED_FEEDS:]]
        return Call(peer, form, session, timed, len(results[0]), streams)

    own = {"onnxruntime": ["as given"], "tract": ["simplified, new state"]}.get(peer, [])
    return [partial(attempt, form) for form in ("fixed shapes", "simplified", *own)]
