"""The findings as Markdown."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from statistics import median

from .findings import Findings, Race, ratios
from .targets import verdicts

Cell = Callable[[Race], str]


def duration(ns: float) -> str:
    for unit, size in (("ns", 1), ("µs", 1e3), ("ms", 1e6)):
        if ns < 999.5 * size:
            return f"{ns / size:.3g} {unit}"
    return f"{ns / 1e9:.3g} s"


def figure(runner: str, show: Callable[[float], str] = duration) -> Cell:
    return lambda race: show(median(race[runner])) if runner in race else "–"


def spread(over: str, under: str) -> Cell:
    def cell(race: Race) -> str:
        if over not in race or under not in race:
            return "–"
        rounds = ratios(race, over, under)
        return f"{median(rounds):.3g}× ({min(rounds):.3g}–{max(rounds):.3g})"

    return cell


def versus(*peers: str) -> list[tuple[str, Cell]]:
    columns = [("Pulsed", figure("pulsed"))]
    for peer in peers:
        columns += [(peer, figure(peer)), ("speed-up", spread(peer, "pulsed"))]
    return columns


billions = partial(figure, show=lambda rate: f"{rate / 1e9:.3g}")
whole_number = partial(figure, show=lambda rate: f"{rate:,.0f}")
AGAINST_PEAK = [("product", billions("product")), ("peak", billions("peak")), ("share", spread("product", "peak"))]

TABLES: list[tuple[str, str, list[tuple[str, Cell]]]] = [
    ("streams", "Built-in pipelines, per pulse of one stream", versus("onnxruntime", "tract", "openvino")),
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
]


def table(title: str, heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A titled table, or nothing if there are no rows."""

    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |\n"

    body = "".join(map(line, rows))
    return body and f"### {title}\n\n{line(heads)}{'|---' * len(heads)}|\n{body}"


def tables(findings: Findings) -> Iterator[str]:
    # A target over all the models is not met while some of them were left out.
    complete = not findings.partial and not findings.failures
    words = {True: "met" if complete else "met by those run", False: "**short**", None: "not measured"}
    judged = (v for v in verdicts(findings) if v.met is not None or not findings.partial)
    yield table("Targets", ["target", "measured", "verdict"], ((v.target, v.measured, words[v.met]) for v in judged))
    yield table("Not timed, since Pulsed failed", ["model", "message"], findings.failures.items())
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


def render(findings: Findings) -> str:
    return "\n".join(filter(None, tables(findings))).rstrip()
