"""One run of the comparison, from its arguments to its report."""

import gc
import os
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from subprocess import CalledProcessError
from time import monotonic

from . import command, recognition, report
from .agreement import Refusal
from .engines import PEERS
from .exported import read_cases
from .features import hold_peers_to_tier
from .findings import Findings
from .published import BUILTINS
from .pulsed import Programs
from .quantised import read_quantised
from .recognition import LARGE, TRAINED, Recogniser
from .sections import BUILTIN_SECTIONS, EXPORTED_SECTIONS, Sections
from .service import MODES, Services
from .setup import Setup

MAIN_SECTIONS = {"recognisers", "beam", "memory", "floors", "streams", "whole", "service", "capacity", "run", "release"}
SECTIONS = MAIN_SECTIONS | BUILTIN_SECTIONS | EXPORTED_SECTIONS | {"quantised", "products"}

Jobs = dict[str, Callable[[], None]]


@contextmanager
def pinned_setup(arguments: Namespace, corpus: Path, sections: set[str]) -> Iterator[Setup]:
    os.sched_setaffinity(0, {arguments.core})
    with tempfile.TemporaryDirectory() as scratch:
        programs, findings = Programs(Path(scratch), arguments.cache.resolve()), Findings(report.announce)
        yield Setup(corpus, programs, sections, arguments.core, arguments.rounds, arguments.seconds, findings)


def run_jobs(setup: Setup, jobs: Jobs, everything: bool) -> str:
    """Print the report, and return the tier's name."""
    began, load_before = monotonic(), os.getloadavg()[0]
    with setup.start(setup.programs.contender) as contender:
        about = contender.ask("describe")
    gc.disable()  # A collection must not land in a peer's time.
    for name, job in jobs.items():
        print(f"{monotonic() - began:4.0f} s  {name}", file=sys.stderr)
        try:
            job()
        except (Refusal, CalledProcessError) as refusal:
            setup.findings.failures[name] = str(refusal)
            print(f"        FAILED: {refusal}", file=sys.stderr)
        except KeyboardInterrupt:
            setup.findings.failures[name] = "interrupted"
            break
        gc.collect()

    versions = ", ".join(f"{package} {version(package)}" for package in [*PEERS, "ai-edge-litert", "sherpa-onnx"])
    print(
        f"{about['cpu']} (family {about['family']}, model {about['model']}, "
        f"{about['l2'] // 1024} kB of L2), load average {load_before:.2f} at the start.\n"
        f"Pulsed {about['version']}, kernels {about['int_tier']}; {versions}. {hold_peers_to_tier()}\n"
        f"{setup.rounds} rounds of {setup.seconds} s, {monotonic() - began:.0f} s in all. "
        "Figures are medians over the rounds, with the lowest and highest ratio in brackets.\n"
    )
    print(report.render(setup.findings, everything))
    return os.environ.get("PULSE_KERNELS") or str(about["tier"])


def recogniser_jobs(setup: Setup, models: set[str], filled: Path) -> Jobs:
    speech = [setup.corpus / "speech" / name for name in recognition.SPEECH]
    trained = setup.corpus / "recognisers" / TRAINED
    speed, peaks = "recognisers" in setup.sections, "memory" in setup.sections

    def large() -> None:
        Recogniser(LARGE, recognition.fill_large(setup.corpus, filled), speech).compare(setup, speed, peaks)

    jobs: Jobs = {LARGE: large} if LARGE in models and (speed or peaks) else {}
    for section, name, beam in (("recognisers", TRAINED, 1), ("beam", recognition.TRAINED_BEAM, recognition.BEAM)):
        if TRAINED in models and section in setup.sections:
            jobs[name] = partial(Recogniser(name, trained, speech, beam).compare, setup, speed=True, peaks=False)
    return jobs


def compare(arguments: Namespace) -> int:
    """Print the report. The status is 1 if a model failed or gave wrong output."""
    corpus, only = arguments.corpus.resolve(), set(arguments.only)
    cases = read_cases(corpus)
    quantised, peers = read_quantised(corpus, cases), [*PEERS, "litert"]
    all_models = [*BUILTINS, *cases, *quantised, LARGE, TRAINED, *MODES]
    known = ["main", *sorted(SECTIONS), *all_models, *peers]
    if unknown := sorted(only - set(known)):
        sys.exit(f"compare.py: --only names {unknown}; there are: {', '.join(known)}")
    if "main" in only:
        only = only - {"main"} | MAIN_SECTIONS

    def chosen(names: Collection[str]) -> set[str]:
        return only & set(names) or set(names)

    models, wanted = chosen(all_models), chosen(SECTIONS)
    with pinned_setup(arguments, corpus, wanted) as setup, ExitStack() as stack:
        sections, jobs = Sections(setup, chosen(peers), stack), Jobs()
        # Only the targets of the integer models span several peers.
        setup.findings.partial = bool(only & {*all_models, *(peers if "quantised" in wanted else [])})
        if wanted & BUILTIN_SECTIONS:
            jobs |= {n: partial(sections.builtin, n) for n in BUILTINS if n in models}
        if wanted & EXPORTED_SECTIONS:
            jobs |= {n: partial(sections.exported, n, c) for n, c in cases.items() if n in models}
        if "quantised" in wanted:
            jobs |= {n: partial(sections.quantised, n, q) for n, q in quantised.items() if n in models}
        if "products" in only or wanted & {"products", "release"} and not only & models:
            jobs["products"] = sections.products
        jobs |= recogniser_jobs(setup, models, arguments.filled or setup.programs.cache / LARGE)
        if "run" in wanted:
            jobs |= {f"run {n}": partial(command.run_builtin, setup, n) for n in BUILTINS if n in models}
            for name in command.EXPORTED_MODELS & models:
                jobs[f"run {name}"] = partial(command.run_exported, setup, name, cases[name])
        if wanted & {"service", "capacity"}:
            jobs |= {n: Services(setup, n, arguments.load, arguments.trial).compare for n in MODES if n in models}
        if not jobs:
            sys.exit("compare.py: none of the sections that --only names has any of its models")
        tier = run_jobs(setup, jobs, everything=not only)
    if arguments.record:
        filled = report.record(setup.findings, arguments.record, tier)
        print(f"filled {filled} cells for {tier} in {arguments.record}", file=sys.stderr)
    return 1 if setup.findings.failures else 0


def compare_recogniser(arguments: Namespace) -> int:
    """The same, for one recogniser that is not the corpus's."""
    folder = arguments.folder.resolve()
    name = folder.name + f", beam {arguments.beam}" * (arguments.beam > 1)
    recogniser = Recogniser(name, folder, arguments.recordings, arguments.beam, arguments.streams)
    with pinned_setup(arguments, folder, set()) as setup:
        run_jobs(setup, {name: partial(recogniser.compare, setup, speed=True, peaks=True)}, everything=False)
    return 1 if setup.findings.failures else 0
