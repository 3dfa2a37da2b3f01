"""What the comparison measured."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from statistics import median

# Each runner's figure in each round: nanoseconds, unless the section says otherwise.
Race = dict[str, list[float]]


def race(runners: Mapping[str, Callable[[], float]], rounds: int) -> Race:
    """Give each runner a turn in each round. A different one starts each time."""
    names = list(runners)
    figures: Race = {name: [] for name in names}
    for number in range(rounds):
        for place in range(len(names)):
            name = names[(number + place) % len(names)]
            figures[name].append(runners[name]())
    return figures


def ratios(figures: Race, over: str, under: str) -> list[float]:
    """Ratios within each round, so that a machine's slow minute cancels."""
    return [a / b for a, b in zip(figures[over], figures[under])]


def ratio(figures: Race, over: str, under: str) -> float:
    return median(ratios(figures, over, under))


def median_bounds(values: list[float]) -> tuple[float, float]:
    """Two values between which the true median lies: 19 times in 20, if there are six or more."""
    outside = max(int(len(values) / 2 - math.sqrt(len(values))), 0)
    ordered = sorted(values)
    return ordered[outside], ordered[-1 - outside]


@dataclass
class Findings:
    # It is told each race's section, case and figures as they come.
    announce: Callable[[str, tuple[str, str], Race], None]
    # By section, then by model and setting.
    races: dict[str, dict[tuple[str, str], Race]] = field(default_factory=lambda: defaultdict(dict))
    # By model: Pulsed's worst error, or why it was not timed.
    errors: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    # By workload, in each round.
    allocations: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    # Rows of model, setting, peer, and then its form and overhead in ns, or its message.
    forms: list[tuple[str, str, str, str, float]] = field(default_factory=list)
    refusals: list[tuple[str, str, str, str]] = field(default_factory=list)
    # What the checks of the recognisers found.
    notes: list[str] = field(default_factory=list)
    # Set if --only left out some of the cases that a target is judged over.
    partial: bool = False

    def add(self, section: str, name: str, setting: str, figures: Race) -> None:
        self.races[section][name, setting] = figures
        self.announce(section, (name, setting), figures)


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
