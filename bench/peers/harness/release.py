"""This tree against the release, on every case that the release's own harness has.

Each side is its own commit's contender. To tell 3% from noise, turns are brief and many, and come in heats. Each
heat has fresh processes, since where the weights land in the caches can move a whole process by a few percent.
A case that is plainly faster ends after one heat.
"""

from collections.abc import Callable
from functools import partial

from .findings import Race, median_bounds, race, ratios
from .pulsed import Contender
from .setup import Setup

MOST_TIME = 1.03
# A heat has twice the usual rounds, and its turns have this share of the usual length.
TURN_SHARE = 0.2
FEWEST_CLOSE_HEATS, MOST_HEATS = 3, 6


def race_release(
    setup: Setup, name: str, setting: str, task: str, request: dict[str, object], cores: set[int] | None = None
) -> None:
    def turn(contender: Contender) -> float:
        answer = contender.ask(task, **request, duration=int(1e9 * TURN_SHARE * setup.seconds))
        return float(answer["ns_per_pulse"]["p50"] if task == "measure" else answer["ns"])

    figures: Race = {"pulsed": [], "release": []}
    for heats in range(1, min(MOST_HEATS, setup.rounds) + 1):
        with (
            setup.start(setup.programs.contender, cores) as ours,
            setup.start(setup.programs.release_contender, cores) as theirs,
        ):
            runners: dict[str, Callable[[], float]] = {"pulsed": partial(turn, ours), "release": partial(turn, theirs)}
            race(runners, 1)  # It loads the model, and warms the streams.
            for build, times in race(runners, 2 * setup.rounds).items():
                figures[build] += times
        low, high = median_bounds(ratios(figures, "pulsed", "release"))
        if high < 1 / MOST_TIME or heats >= FEWEST_CLOSE_HEATS and not low < MOST_TIME < high:
            break
    setup.findings.add("release load" if task == "load" else "release", name, setting, figures)
