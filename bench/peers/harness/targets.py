"""The speed targets, and whether the findings meet them."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import geometric_mean, mean, median

from .findings import Findings, ratio

OVER_ONNXRUNTIME = {
    ("silero-vad", "1 stream"): 5,
    ("silero-vad", "64 streams"): 5,
    ("dtln", "1 stream"): 2.5,
    ("dtln", "64 streams"): 8,
    ("gtcrn", "1 stream"): 6,
    ("gtcrn", "64 streams"): 6,
    ("openwakeword", "1 stream"): 10,
    ("openwakeword", "64 streams"): 10,
}


@dataclass
class Verdict:
    target: str
    measured: str = ""
    # None if nothing was measured.
    met: bool | None = None


def by_case(findings: Findings, section: str, over: str, under: str) -> dict[str, float]:
    return {
        ", ".join(filter(None, case)): ratio(race, over, under)
        for case, race in findings.races[section].items()
        if over in race
    }


def each(target: str, figures: dict[str, float], bound: float, at_least: bool, unit: str = "×") -> Verdict:
    """Every figure must be on the right side of the bound. Name those that are not, or the closest."""
    if not figures:
        return Verdict(target)
    worst_first = sorted(figures, key=figures.__getitem__, reverse=not at_least)
    short = [c for c in worst_first if (figures[c] < bound if at_least else figures[c] > bound)]
    named = "; ".join(f"{case}: {figures[case]:.3g}{unit}" for case in short or worst_first[:1])
    return Verdict(target, named if short else f"the worst is {named}", not short)


def overall(target: str, figures: dict[str, float], least: float) -> Verdict:
    if not figures:
        return Verdict(target)
    figure = geometric_mean(figures.values())
    return Verdict(target, f"{figure:.3g}× over {len(figures)} cases", figure >= least)


def over_onnxruntime(findings: Findings) -> Iterator[Verdict]:
    for case, least in OVER_ONNXRUNTIME.items():
        race = findings.races["streams"].get(case, {})
        verdict = Verdict(f"{', '.join(case)}: {least}× onnxruntime")
        if "onnxruntime" in race:
            speed = ratio(race, "onnxruntime", "pulsed")
            verdict.measured, verdict.met = f"{speed:.3g}×", speed >= least
            if "read" in race:
                reads = ratio(race, "pulsed", "read")
                verdict.target += ", or within 1.2× of reading its weights once"
                verdict.measured += f"; {reads:.3g}× the reading"
                verdict.met |= reads <= 1.2
        yield verdict


def verdicts(findings: Findings) -> Iterator[Verdict]:
    races = findings.races
    yield from over_onnxruntime(findings)
    for peer in ("tract", "openvino"):
        ahead = by_case(findings, "streams", peer, "pulsed")
        yield each(f"built-ins: ahead of {peer}, where it runs them", ahead, 1, True)
    pulsing = by_case(findings, "pulsing", "tract", "pulsed")
    yield overall("pulsing: 2× tract, as a geometric mean", pulsing, 2)
    yield each("pulsing: slower than tract on none", pulsing, 1, True)
    whole = by_case(findings, "whole", "onnxruntime", "pulsed")
    yield overall("whole files: as fast as onnxruntime, as a geometric mean", whole, 1)
    tiers = by_case(findings, "tiers", "avx2", "avx512")
    yield each("avx2 takes at most 2× the time of avx512", tiers, 2, False)
    for section, least in (("products", 80), ("int8 products", 85)):
        shares = {c: 100 * r for c, r in by_case(findings, section, "product", "peak").items()}
        yield each(f"large {section} reach {least}% of the peak", shares, least, True, "%")
    # Each file has one peer that can read it.
    integer = by_case(findings, "quantised", "litert", "pulsed")
    integer |= by_case(findings, "quantised", "onnxruntime", "pulsed")
    yield overall("integer models: 1.5× LiteRT or onnxruntime, as a geometric mean", integer, 1.5)
    yield each("integer models: slower on none", integer, 1, True)

    # A pulse's allocation shows in every round, and a stray one of Go's runtime does not.
    allocating = [case for case, counts in findings.allocations.items() if min(counts)]
    none = f"none in {len(findings.allocations)} workloads"
    if findings.allocations:
        yield Verdict("no allocation per pulse", "; ".join(allocating) or none, not allocating)
    else:
        yield Verdict("no allocation per pulse")
    # The rounds are the parts of one minute, so every one of them counts.
    silence = {name: mean(r["silence"]) / mean(r["speech"]) for (name, _), r in races["silence"].items()}
    yield each("a minute of silence takes at most 1.1× the time of speech", silence, 1.1, False)
    loads = {name: median(r["pulsed"]) / 1e6 for (name, _), r in races["load"].items()}
    yield each("each built-in loads in under 500 ms", loads, 500, False, " ms")
    cores = by_case(findings, "cores", "two", "one")
    yield each("two cores give 1.7× one core's throughput at 256 streams", cores, 1.7, True)
