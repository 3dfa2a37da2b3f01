"""This tree's `pulse serve silero-vad` against the release's, in core mode and in durable mode.

Each has a NATS server and a load of its own from tools/serviceload, which is built from this tree for both.
They share all the cores, and take turns. First each service's output must be the corpus's.

- The cost is the service's CPU time for a chunk, at the same number of streams. The model's share is the time
  of a pulse in a batch of 64, in the same build.
- Capacity is defined in docs/sizing.md. The two searches alternate, trial by trial. Short trials mostly miss
  durable mode's checkpoints, in both builds, so size a machine with `pulse-bench --nats` or a long --trial.
"""

import math
import sys
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from .agreement import OUR_TOLERANCE, require_agreement
from .findings import Race
from .pulsed import ALL_CORES, Contender
from .setup import Setup

MODEL = "silero-vad"
CHECKED_ROWS = 200
MOST_ROUNDS = 3
# A search moves by this factor until it has both bounds, and ends when they are this close.
STRIDE, PRECISION = 1.5, 1.06
FEWEST_STREAMS = 16


@dataclass
class Mode:
    flags: list[str]
    p99_seconds: float
    # The cost is taken at this load, which the release holds with ease on two cores.
    streams: int


MODES = {"core-mode": Mode([], 0.01, 1000), "durable-mode": Mode(["-durable"], 0.05, 300)}


@dataclass
class Search:
    streams: int
    held: int = 0
    failed: float = math.inf
    # A count fails only if two trials do, since one stall of the machine spoils a trial.
    retrying: bool = False

    @property
    def done(self) -> bool:
        return self.failed <= max(PRECISION * self.held, self.held + 1, FEWEST_STREAMS)

    def note(self, holds: bool) -> None:
        self.retrying = not holds and not self.retrying
        if self.retrying:
            return
        if holds:
            self.held = self.streams
        else:
            self.failed = self.streams
        if self.failed == math.inf:
            self.streams = math.ceil(self.held * STRIDE)
        else:
            self.streams = round(math.sqrt(self.held * self.failed) or self.failed / STRIDE)


class Services:
    """The two builds, in one mode."""

    def __init__(self, setup: Setup, name: str, streams: int | None, trial_seconds: float):
        self.setup, self.name, self.mode, self.trial_seconds = setup, name, MODES[name], trial_seconds
        self.streams = streams or self.mode.streams
        self.recording: Path = setup.corpus / "audio/speech.wav"
        self.loads: dict[str, Contender] = {}

    def compare(self) -> None:
        setup, programs = self.setup, self.setup.programs
        expected = np.load(setup.corpus / "published" / MODEL / "expected.npz")["speech"][:CHECKED_ROWS]
        with ExitStack() as stack:
            for build, pulse in {"pulsed": programs.pulse, "release": programs.release_pulse}.items():
                command: list[str | Path] = [programs.service_load, *self.mode.flags, pulse, MODEL, self.recording]
                self.loads[build] = stack.enter_context(Contender(command, setup.corpus, ALL_CORES))
                rows = np.array(self.loads[build].ask("outputs", rows=CHECKED_ROWS)["speech"])
                require_agreement({build: rows}, {build: expected}, OUR_TOLERANCE)
            if "service" in setup.sections:
                setup.findings.add("service", self.name, f"{self.streams} streams", self.costs())
            if "capacity" in setup.sections:
                setup.findings.add("capacity", self.name, "", self.capacities())

    def trial(self, build: str, streams: int, give_up: bool) -> Any:
        duration, limit = int(1e9 * self.trial_seconds), int(1e9 * self.mode.p99_seconds)
        outcome = self.loads[build].ask("trial", streams=streams, duration=duration, limit=limit, giveUp=give_up)
        outcome["lost"] = outcome["gaps"] + outcome["refusals"] + outcome["unaccounted"]
        print(
            f"        {build:7} {streams:5} streams: p99 {outcome['p99_ns'] / 1e6:.1f} ms, {outcome['lost']} losses; "
            f"{outcome['service_cpu_ns'] / 1e3:.1f} µs a chunk, "
            f"and {outcome['other_cpu_ns'] / 1e3:.1f} in server and load",
            file=sys.stderr,
        )
        return outcome

    def costs(self) -> Race:
        setup, programs = self.setup, self.setup.programs
        figures: Race = defaultdict(list)
        batch = {"model": MODEL, "input": self.recording, "streams": 64, "duration": int(1e9 * setup.seconds)}
        with setup.start(programs.contender) as ours, setup.start(programs.release_contender) as theirs:
            models = {"pulsed": ours, "release": theirs}
            for number in range(min(setup.rounds, MOST_ROUNDS)):
                for build in sorted(models, reverse=number % 2 == 1):
                    outcome = self.trial(build, self.streams, give_up=False)
                    model = models[build].ask("measure", **batch)["ns_per_pulse"]["p50"]
                    figures[build].append(outcome["service_cpu_ns"])
                    figures[f"{build} beyond"].append(outcome["service_cpu_ns"] - model)
                    figures[f"{build} other"].append(outcome["other_cpu_ns"])
                    figures["lost"].append(outcome["lost"])
        return dict(figures)

    def capacities(self) -> Race:
        searches = {build: Search(round(STRIDE * self.streams)) for build in self.loads}
        figures: Race = {}
        while not all(search.done for search in searches.values()):
            for build, search in searches.items():
                if search.done:
                    continue
                outcome = self.trial(build, search.streams, give_up=True)
                search.note(outcome["holds"])
                if outcome["holds"]:
                    figures[build] = [outcome["streams"]]
                    figures[f"{build} service"] = [outcome["service_cpu_ns"]]
                    figures[f"{build} other"] = [outcome["other_cpu_ns"]]
                    figures[f"{build} peak"] = [outcome["service_peak_bytes"]]
        return figures
