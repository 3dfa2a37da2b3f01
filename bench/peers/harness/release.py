"""This tree against the release, on every case that the release's own harness has.

Each side is its own commit's contender. Where the weights land in the caches can move a whole process by a few
percent, which no number of rounds would average out. So a case runs in heats, each with fresh processes and brief
turns, and each heat gives one figure. Heats go on until they tell on which side of 3% the case lies.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial

from .findings import Race, median_bounds, race, ratios
from .pulsed import Contender
from .setup import Setup

MOST_TIME = 1.03
# A case whose first heat has every round below this needs no other.
PLAINLY_FASTER = 0.95
FEWEST_HEATS = 4
# Turns have this share of the usual length.
TURN_SHARE = 0.2


def race_release(
    setup: Setup, name: str, setting: str, task: str, request: dict[str, object], cores: set[int] | None = None
) -> None:
    builds = {"pulsed": setup.programs.contender, "release": setup.programs.release_contender}

    def turn(contender: Contender) -> float:
        answer = contender.ask(task, **request, duration=int(1e9 * TURN_SHARE * setup.seconds))
        return float(answer["ns_per_pulse"]["p50"] if task == "measure" else answer["ns"])

    def heat(order: list[str]) -> Race:
        with ExitStack() as stack:
            runners: dict[str, Callable[[], float]] = {
                build: partial(turn, stack.enter_context(setup.start(builds[build], cores))) for build in order
            }
            race(runners, 1)  # It loads the model, and warms the streams.
            return race(runners, setup.rounds)

    figures: Race = {build: [] for build in builds}
    for heats in range(1, 2 * setup.rounds + 1):
        times = heat(sorted(builds, reverse=heats % 2 == 0))
        each = ratios(times, "pulsed", "release")
        middle = each.index(sorted(each)[len(each) // 2])
        for build in builds:
            figures[build].append(times[build][middle])
        low, high = median_bounds(ratios(figures, "pulsed", "release"))
        if heats == 1 and max(each) < PLAINLY_FASTER or heats >= FEWEST_HEATS and not low < MOST_TIME < high:
            break
    setup.findings.add("release load" if task == "load" else "release", name, setting, figures)
