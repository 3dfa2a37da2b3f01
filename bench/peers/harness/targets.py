"""The speed targets, and whether the findings meet them. A mean is geometric."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import geometric_mean, mean, median

from .findings import Findings, Race, ratio
from .recognition import LARGE, TRAINED, TRAINED_BEAM
from .release import MOST_TIME

OVER_SHERPA = {
    (LARGE, "1 stream"): 2,
    (LARGE, "16 streams"): 3,
    (TRAINED, "1 stream"): 3,
    (TRAINED, "16 streams"): 4,
    (TRAINED_BEAM, "1 stream"): 2,
    (TRAINED_BEAM, "16 streams"): 2,
}
OVER_FLOOR = {"silero-vad": 1.3, "dtln": 1.3, "openwakeword": 1.3, "gtcrn": 3}
OVER_RELEASES_CAPACITY = {"core-mode": 1.4, "durable-mode": 2}
OVER_ONNXRUNTIME = {
    ("silero-vad", "1 stream"): 6,
    ("silero-vad", "64 streams"): 6,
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
    # Set if it is judged over many models. The worst is the one measured.
    over_many: bool = False
    also_short: list[str] = field(default_factory=list)


def by_case(findings: Findings, section: str, over: str, under: str) -> dict[str, float]:
    return {
        ", ".join(filter(None, case)): ratio(race, over, under)
        for case, race in findings.races[section].items()
        if over in race and under in race
    }


def each(target: str, figures: dict[str, float], bound: float, at_least: bool, unit: str = "×") -> Verdict:
    """Every figure must be on the right side of the bound. Name the worst, and any others that are not."""
    if not figures:
        return Verdict(target)
    worst_first = sorted(figures, key=figures.__getitem__, reverse=not at_least)
    short = [c for c in worst_first if (figures[c] < bound if at_least else figures[c] > bound)]
    worst, *others = (f"{figures[case]:.3g}{unit} ({case})" for case in short or worst_first[:1])
    return Verdict(target, worst, not short, True, others)


def overall(target: str, figures: dict[str, float], least: float) -> Verdict:
    if not figures:
        return Verdict(target)
    figure = geometric_mean(figures.values())
    return Verdict(target, f"{figure:.3g}×", figure >= least, True)


def single(target: str, race: Race, over: str, under: str, bound: float, at_least: bool) -> Verdict:
    if over not in race or under not in race:
        return Verdict(target)
    figure = ratio(race, over, under)
    return Verdict(target, f"{figure:.3g}×", figure >= bound if at_least else figure <= bound)


def recognisers(findings: Findings) -> Iterator[Verdict]:
    for case, least in OVER_SHERPA.items():
        race = findings.races["recognisers"].get(case, {})
        yield single(f"{', '.join(case)}: {least}× sherpa-onnx", race, "pulsed", "sherpa-onnx", least, True)
    for weights in ("float", "int8"):
        verdict = Verdict(f"{LARGE}, {weights}: less memory than sherpa-onnx")
        if race := findings.races["memory"].get((LARGE, weights), {}):
            ours, theirs = race["pulsed"][0], race["sherpa-onnx"][0]
            verdict.measured, verdict.met = f"{ours / 2**20:.0f}/{theirs / 2**20:.0f} MiB", ours < theirs
        yield verdict


def service(findings: Findings) -> Iterator[Verdict]:
    race = next((race for (mode, _), race in findings.races["service"].items() if mode == "core-mode"), {})
    target = "service's CPU beyond the model's: 0.5× the release's"
    cost = single(target, race, "pulsed beyond", "release beyond", 0.5, False)
    if any(race.get("lost", [])):  # A chunk that is dropped costs little.
        cost.measured, cost.met = f"{cost.measured}, but chunks were lost", False
    yield cost
    for mode, least in OVER_RELEASES_CAPACITY.items():
        race = findings.races["capacity"].get((mode, ""), {})
        yield single(f"{mode} capacity: {least}× the release's", race, "pulsed", "release", least, True)


def over_release(findings: Findings) -> Iterator[Verdict]:
    runs = by_case(findings, "run", "release", "pulsed")
    yield overall("`pulse run`, mean: faster than the release's", runs, 1)
    yield each("`pulse run`, each: faster than the release's", runs, 1, True)
    for section, cases in (("release", "earlier cases"), ("release load", "loading")):
        times = by_case(findings, section, "pulsed", "release")
        yield each(f"{cases}: at most {MOST_TIME}× the release's time", times, MOST_TIME, False)


def over_onnxruntime(findings: Findings) -> Iterator[Verdict]:
    for case, least in OVER_ONNXRUNTIME.items():
        race = findings.races["streams"].get(case, {})
        verdict = Verdict(f"{', '.join(case)}: {least}× onnxruntime")
        if case == ("dtln", "1 stream"):
            verdict.target += ", or within 1.2× of reading its weights"
        if "onnxruntime" in race:
            speed = ratio(race, "onnxruntime", "pulsed")
            verdict.measured, verdict.met = f"{speed:.3g}×", speed >= least
            if "read" in race:
                reads = ratio(race, "pulsed", "read")
                verdict.measured += f"; {reads:.3g}×"
                verdict.met |= reads <= 1.2
        yield verdict


def verdicts(findings: Findings) -> Iterator[Verdict]:
    races = findings.races
    yield from recognisers(findings)
    for name, most in OVER_FLOOR.items():
        race = races["floors"].get((name, "64 streams"), {})
        yield single(f"{name}, 64 streams: within {most}× its floor", race, "pulsed", "floor", most, False)
    yield from over_onnxruntime(findings)
    whole = by_case(findings, "whole", "onnxruntime", "pulsed")
    yield overall("whole files, mean: 2.5× onnxruntime", whole, 2.5)
    yield each("whole files, each: 1.3× onnxruntime", whole, 1.3, True)
    yield from service(findings)
    yield from over_release(findings)
    for peer in ("tract", "openvino"):
        ahead = by_case(findings, "streams", peer, "pulsed")
        yield each(f"built-ins: ahead of {peer}", ahead, 1, True)
    pulsing = by_case(findings, "pulsing", "tract", "pulsed")
    yield overall("pulsing, mean: 2× tract", pulsing, 2)
    yield each("pulsing, each: ahead of tract", pulsing, 1, True)
    tiers = by_case(findings, "tiers", "avx2", "avx512")
    yield each("avx2 takes at most 2× the time of avx512", tiers, 2, False)
    for section, least in (("products", 80), ("int8 products", 85)):
        shares = {c: 100 * r for c, r in by_case(findings, section, "product", "peak").items()}
        yield each(f"large {section} reach {least}% of the peak", shares, least, True, "%")
    # Each file has one peer that can read it.
    integer = by_case(findings, "quantised", "litert", "pulsed")
    integer |= by_case(findings, "quantised", "onnxruntime", "pulsed")
    yield overall("integer models, mean: 1.5× LiteRT or onnxruntime", integer, 1.5)
    yield each("integer models, each: ahead of them", integer, 1, True)

    # A pulse's allocation shows in every round, and a stray one of Go's runtime does not.
    allocating = [case for case, counts in findings.allocations.items() if min(counts)]
    none = f"none in {len(findings.allocations)} workloads"
    if findings.allocations:
        yield Verdict("no allocation per pulse", "; ".join(allocating) or none, not allocating, True)
    else:
        yield Verdict("no allocation per pulse")
    # The rounds are the parts of one minute, so every one of them counts.
    silence = {name: mean(r["silence"]) / mean(r["speech"]) for (name, _), r in races["silence"].items()}
    yield each("a minute of silence takes at most 1.1× the time of speech", silence, 1.1, False)
    loads = {name: median(r["pulsed"]) / 1e6 for (name, _), r in races["load"].items()}
    yield each("each built-in loads in under 500 ms", loads, 500, False, " ms")
    cores = by_case(findings, "cores", "two", "one")
    yield each("two cores give 1.7× one core's throughput at 256 streams", cores, 1.7, True)
