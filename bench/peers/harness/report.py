"""The findings as Markdown."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median

from .engines import PEERS
from .findings import Findings, Race, median_bounds, ratios
from .targets import Verdict, verdicts

Cell = Callable[[Race], str]


def duration(ns: float) -> str:
    for unit, size in (("ns", 1), ("µs", 1e3), ("ms", 1e6)):
        if ns < 999.5 * size:
            return f"{ns / size:.3g} {unit}"
    return f"{ns / 1e9:.3g} s"


def figure(runner: str, show: Callable[[float], str] = duration) -> Cell:
    return lambda race: show(median(race[runner])) if runner in race else "–"


def extremes(values: list[float]) -> tuple[float, float]:
    return min(values), max(values)


def spread(over: str, under: str, bounds: Callable[[list[float]], tuple[float, float]] = extremes) -> Cell:
    def cell(race: Race) -> str:
        if over not in race or under not in race:
            return "–"
        rounds = ratios(race, over, under)
        low, high = bounds(rounds)
        return f"{median(rounds):.3g}×" + f" ({low:.3g}–{high:.3g})" * (len(rounds) > 1)

    return cell


def pair(first: str, second: str, show: Callable[[float], str] = duration) -> Cell:
    return lambda race: f"{figure(first, show)(race)} / {figure(second, show)(race)}"


def count(number: float) -> str:
    return f"{number:,.0f}"


def mebibytes(size: float) -> str:
    return f"{size / 2**20:.0f} MiB"


def versus(*peers: str) -> list[tuple[str, Cell]]:
    columns = [("Pulsed", figure("pulsed"))]
    for peer in peers:
        columns += [(peer, figure(peer)), ("speed-up", spread(peer, "pulsed"))]
    return columns


def over_fastest(race: Race) -> str:
    peers = [peer for peer in PEERS if peer in race]
    if not peers:
        return "–"
    fastest = min(peers, key=lambda peer: median(race[peer]))
    return f"{median(ratios(race, fastest, 'pulsed')):.3g}× {fastest}"


billions = partial(figure, show=lambda rate: f"{rate / 1e9:.3g}")
whole_number = partial(figure, show=count)
AGAINST_PEAK = [("product", billions("product")), ("peak", billions("peak")), ("share", spread("product", "peak"))]
AGAINST_RELEASE = [
    ("Pulsed", figure("pulsed")),
    ("release", figure("release")),
    ("ratio, and bounds on it", spread("pulsed", "release", median_bounds)),
]

TABLES: list[tuple[str, str, list[tuple[str, Cell]]]] = [
    (
        "recognisers",
        "Recognisers, in real-time streams on one core. Each pair is Pulsed / sherpa-onnx",
        [
            ("float", pair("pulsed float", "sherpa-onnx float", count)),
            ("int8", pair("pulsed int8", "sherpa-onnx int8", count)),
            ("speed-up, with each one's faster weights", spread("pulsed", "sherpa-onnx")),
        ],
    ),
    (
        "memory",
        "Peak memory of a recogniser, with one stream",
        [
            ("Pulsed", figure("pulsed", mebibytes)),
            ("`pulse run`", figure("run", mebibytes)),
            ("sherpa-onnx", figure("sherpa-onnx", mebibytes)),
            ("and its Python", figure("python", mebibytes)),
        ],
    ),
    (
        "service",
        "CPU time for a Silero chunk. Each pair is Pulsed / the release",
        [
            ("service", pair("pulsed", "release")),
            ("beyond the model", pair("pulsed beyond", "release beyond")),
            ("ratio of that", spread("pulsed beyond", "release beyond")),
            ("server and load", pair("pulsed other", "release other")),
        ],
    ),
    (
        "capacity",
        "Capacity, and a chunk's CPU time there. Each pair is Pulsed / the release",
        [
            ("streams", pair("pulsed", "release", count)),
            ("ratio", spread("pulsed", "release")),
            ("service", pair("pulsed service", "release service")),
            ("server and load", pair("pulsed other", "release other")),
            ("peak memory", pair("pulsed peak", "release peak", mebibytes)),
        ],
    ),
    ("run", "`pulse run` with its defaults, on a long file", versus("release")),
    (
        "floors",
        "Against the time of the multiply-adds at peak, per pulse of one stream",
        [
            ("multiply-adds", whole_number("work")),
            ("floor", figure("floor")),
            ("Pulsed", figure("pulsed")),
            ("ratio", spread("pulsed", "floor")),
        ],
    ),
    ("streams", "Built-in pipelines, per pulse of one stream", [*versus(*PEERS), ("over the fastest", over_fastest)]),
    (
        "streams",
        "Against reading the weights once",
        [("reading", figure("read")), ("Pulsed over reading", spread("pulsed", "read"))],
    ),
    ("pulsing", "Exported models against tract's pulsing, per pulse", versus("tract")),
    ("whole", "Whole files against one call of onnxruntime", versus("onnxruntime")),
    ("quantised", "Integer models, per pulse of one stream", versus("litert", "onnxruntime")),
    ("quantised whole", "Integer models as whole files, against one call of onnxruntime", versus("onnxruntime")),
    (
        "tiers",
        "Kernel tiers, per pulse of one stream",
        [("avx512", figure("avx512")), ("avx2", figure("avx2")), ("ratio", spread("avx2", "avx512"))],
    ),
    ("products", "Products of rows×depth×columns, in G multiply-adds/s", AGAINST_PEAK),
    ("int8 products", "Products of int8, with their rescaling, in G multiply-adds/s", AGAINST_PEAK),
    (
        "silence",
        "A minute of digital silence, per pulse",
        [("speech", figure("speech")), ("silence", figure("silence")), ("ratio", spread("silence", "speech"))],
    ),
    (
        "cores",
        "Throughput at 256 streams, in pulses/s",
        [("one core", whole_number("one")), ("two cores", whole_number("two")), ("ratio", spread("two", "one"))],
    ),
    ("load", "Loading", [("time", figure("pulsed"))]),
    ("release", "Time against the release's", AGAINST_RELEASE),
    ("release load", "Loading, against the release's", AGAINST_RELEASE),
]


def announce(section: str, case: tuple[str, str], race: Race) -> None:
    """Show a race's figures as soon as it ends."""
    cells = ((head, cell(race)) for name, _, columns in TABLES if name == section for head, cell in columns)
    shown = "; ".join(f"{head}: {text}" for head, text in cells if text != "–")
    print(f"        {section}, {', '.join(filter(None, case))}. {shown}", file=sys.stderr)


def table(title: str, heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A titled table, or nothing if there are no rows."""

    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"

    body = "".join(map(line, rows))
    return body and f"### {title}\n\n{line(heads)}{'|---' * len(heads)}|\n{body}"


def is_final(verdict: Verdict, findings: Findings) -> bool:
    """A target over many models is not judged while some of them were left out."""
    return verdict.met is not None and not (verdict.over_many and (findings.partial or findings.failures))


def judgement(verdict: Verdict, findings: Findings) -> str:
    if verdict.met is None:
        return "not measured"
    return ("met" if verdict.met else "**short**") + ("" if is_final(verdict, findings) else ", of those run")


def tables(findings: Findings, everything: bool) -> Iterator[str]:
    rows: Iterable[Sequence[str]] = (
        (v.target, ", ".join([v.measured, *v.also_short]), judgement(v, findings))
        for v in verdicts(findings)
        if v.met is not None or everything
    )
    yield table("Targets", ["target", "measured", "verdict"], rows)
    yield table("Not timed, since a check failed", ["case", "message"], findings.failures.items())
    yield "".join(f"- {note}\n" for note in findings.notes)
    if findings.errors:
        worst = max(findings.errors, key=findings.errors.__getitem__)
        yield (
            f"Pulsed's output agrees with onnxruntime's on the {len(findings.errors)} models "
            f"timed. The worst error is {findings.errors[worst]:.2g}, on {worst}.\n"
        )
    for section, title, columns in TABLES:
        rows = (
            [", ".join(filter(None, case)), *(cell(race) for _, cell in columns)]
            for case, race in findings.races[section].items()
        )
        heads = ["case", *(head for head, _ in columns)]
        yield table(title, heads, (row for row in rows if set(row[1:]) != {"–"}))

    settings: dict[tuple[str, str, str], list[str]] = {}
    for model, setting, peer, message in findings.refusals:
        settings.setdefault((model, peer, message), []).append(setting)
    yield table(
        "Refused by a peer",
        ["case", "peer", "message"],
        (
            (", ".join([model, *each]), peer, f"`{message.replace('`', '')}`")
            for (model, peer, message), each in settings.items()
        ),
    )
    yield table(
        "The peers' fastest forms",
        ["case", "peer", "form of each file", "overhead subtracted"],
        ((f"{model}, {setting}", peer, form, duration(ns)) for model, setting, peer, form, ns in findings.forms),
    )


def render(findings: Findings, everything: bool) -> str:
    """If everything was asked for, the targets that were not measured are listed too."""
    return "\n".join(filter(None, tables(findings, everything))).rstrip()


def record(findings: Findings, page: Path, tier: str) -> int:
    """Fill the tier's column, in each row of the page's tables that starts with a target. Return how many."""
    figures = {
        v.target: v.measured if v.met else f"**{v.measured}**" for v in verdicts(findings) if is_final(v, findings)
    }
    lines, column, filled = page.read_text().splitlines(), 0, 0
    for number, line in enumerate(lines):
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        if cells[0] == "target":
            column = cells.index(tier) if tier in cells else 0
        elif column and cells[0] in figures:
            cells[column] = figures[cells[0]]
            lines[number], filled = f"| {' | '.join(cells)} |", filled + 1
    page.write_text("\n".join(lines) + "\n")
    return filled
