"""The measurements of single models: who races whom, on what.

A floor is the time of a pulse's multiply-adds at the core's measured peak. They are counted in the optimised plan,
as `pulse inspect` prints them. The peak is that of a loop of the tier's own instructions.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from .agreement import OUR_TOLERANCE, Feed, Refusal, require_agreement
from .calls import Call, attempts, fastest, net_time, overhead
from .engines import PEERS
from .exported import Case, pulsing_attempts
from .findings import plural, race
from .forms import weight_bytes
from .published import BUILTINS, EXAMPLES, Stage
from .pulsed import ALL_CORES, Contender
from .quantised import Quantised
from .release import race_release
from .setup import Setup

BUILTIN_SECTIONS = {"streams", "floors", "tiers", "silence", "load", "cores", "release"}
EXPORTED_SECTIONS = {"pulsing", "tiers", "whole", "release"}
LARGE_PULSE_HOPS = 64
PRODUCTS = [(64, 256, 512), (256, 256, 256), (512, 512, 512)]
INT_PRODUCTS = [(256, 512, 512), (64, 1024, 1024), (512, 1024, 1024)]

Runners = dict[str, Callable[[], float]]
# The model and the input file, as the contender takes them.
Source = dict[str, object]


def second_core(core: int) -> int | None:
    """Another core that this process may use, and not a thread of the same one."""

    def siblings(cpu: int) -> str:
        path = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        return path.read_text() if path.exists() else str(cpu)

    return max((c for c in ALL_CORES if siblings(c) != siblings(core)), default=None)


class Sections:
    def __init__(self, setup: Setup, peers: set[str], stack: ExitStack):
        self.setup, self.peers, self.wanted, self.findings = setup, peers, setup.sections, setup.findings
        self.corpus, self.scratch, self.rounds, self.seconds = setup.corpus, setup.scratch, setup.rounds, setup.seconds
        contender, other = setup.programs.contender, second_core(setup.core)
        self.pulsed = stack.enter_context(setup.start(contender))
        # These are None on a machine that lacks avx512, or a second core.
        both_tiers = "tiers" in self.wanted and self.pulsed.ask("describe")["tier"] == "avx512"
        self.avx2 = stack.enter_context(setup.start(contender, tier="avx2")) if both_tiers else None
        self.both_cores = None if other is None else {setup.core, other}

    def builtin(self, name: str) -> None:
        spec = BUILTINS[name]
        source: Source = {"model": name, "input": self.corpus / "audio" / spec.recording}
        expected = np.load(self.corpus / "published" / name / "expected.npz")
        self.check(name, source, {port: expected[port] for port in spec.outputs}, [0], spec.early_rows)
        if "streams" in self.wanted:
            self.streams(name, source, spec.stages(self.corpus, name))
        for streams in (1, EXAMPLES):
            self.tiers(name, plural(streams, "stream"), source | {"streams": streams})
            self.release(name, plural(streams, "stream"), "measure", source | {"streams": streams})
        if "floors" in self.wanted:
            self.floor(name, source | {"streams": EXAMPLES})
        if "silence" in self.wanted:
            pulses = math.ceil(60 / spec.pulse_seconds / self.rounds)
            speech = source | {"pulses": pulses}
            runners = {
                "speech": self.ours(name, speech),
                "silence": self.ours(f"{name}, silence", speech | {"silent": True}),
            }
            self.race("silence", name, "", runners)
        self.release(name, "silence", "measure", source | {"silent": True})
        if self.both_cores:
            many = source | {"streams": 256}
            self.release(name, "two cores", "measure", many | {"cores": 2}, self.both_cores)
            if "cores" in self.wanted:
                with self.setup.start(self.setup.programs.contender, self.both_cores) as contender:
                    self.cores(name, many, contender)
        self.release(name, "", "load", source)
        if "load" in self.wanted:
            self.race("load", name, "", {"pulsed": self.task("load", source)})

    def streams(self, name: str, source: Source, stages: list[Stage]) -> None:
        for streams in (1, EXAMPLES):
            setting = plural(streams, "stream")
            runners = {"pulsed": self.ours(f"{name}, {setting}", source | {"streams": streams})}
            for peer in (peer for peer in PEERS if peer in self.peers):
                choices = [stage.attempts(peer, streams) for stage in stages]
                runners |= self.theirs(name, setting, peer, choices)
            if name == "dtln" and streams == 1:
                size = sum(weight_bytes(stage.examples.path) for stage in stages)
                runners["read"] = self.task("read", {"bytes": size})
            self.race("streams", name, setting, runners)

    def floor(self, name: str, load: Source) -> None:
        work, setting = self.pulsed.ask("work", **load)["multiply_adds"], plural(EXAMPLES, "stream")
        runners: Runners = {
            "pulsed": self.ours(f"{name}, {setting}", load),
            "floor": lambda: 1e9 * work / self.pulsed.ask("peak")["per_second"],
        }
        self.findings.add("floors", name, setting, race(runners, self.rounds) | {"work": [work]})

    def cores(self, name: str, load: Source, contender: Contender) -> None:
        first = contender.ask("measure", **load, pulses=1)
        # Both get the same number of pulses, so that neither core waits for a deadline.
        pulses = math.ceil(2 * self.seconds * first["pulses_per_second"] / first["streams"])

        def throughput(cores: int) -> float:
            result = contender.ask("measure", **load, cores=cores, pulses=pulses)
            return float(result["pulses_per_second"])

        runners: Runners = {"one": partial(throughput, 1), "two": partial(throughput, 2)}
        self.race("cores", name, "", runners)

    def exported(self, name: str, case: Case) -> None:
        examples = case.examples()
        source: Source = {"model": examples.path, "input": case.folder / "input.npz"}
        length = next(iter(case.lengths(examples.feeds[0]).values()))
        pulses = [case.stride, LARGE_PULSE_HOPS * case.stride]
        self.check(name, source, case.time_major(examples.results[0]), [*pulses, length])
        for pulse in pulses:
            setting, load = f"pulse {pulse}", source | {"pulse": pulse}
            if "pulsing" in self.wanted:
                runners = {"pulsed": self.ours(f"{name}, {setting}", load)}
                if "tract" in self.peers:
                    choices = [pulsing_attempts(case, pulse // case.stride)]
                    runners |= self.theirs(name, setting, "tract", choices)
                self.race("pulsing", name, setting, runners)
            self.tiers(name, setting, load)
            self.release(name, setting, "measure", load)
        self.release(name, "whole", "whole", source)
        if "whole" in self.wanted:
            setting, runners = f"{length} steps", {"pulsed": self.task("whole", source)}
            if "onnxruntime" in self.peers:
                choices = [attempts("onnxruntime", examples)]
                runners |= self.theirs(name, setting, "onnxruntime", choices)
            self.race("whole", name, setting, runners)

    def quantised(self, name: str, case: Quantised) -> None:
        inputs, outputs = self.scratch / f"{name}.npz", self.scratch / "outputs.npz"
        source: Source = {"model": case.model, "input": inputs}
        case.save_real_input(inputs)
        self.pulsed.ask("outputs", **source, output=outputs)
        case.check(case.as_counts(dict(np.load(outputs))), of_peer=False)
        settings = [("quantised", "one pulse", self.ours(name, source), case.pulse_attempts)]
        if case.original:
            settings.append(("quantised whole", "whole file", self.task("whole", source), case.whole_attempts))
        for section, setting, ours, choices in settings:
            theirs = self.theirs(name, setting, case.peer, [choices()]) if case.peer in self.peers else {}
            self.race(section, name, "", {"pulsed": ours} | theirs)

    def tiers(self, name: str, setting: str, load: Source) -> None:
        if "tiers" in self.wanted and self.avx2:
            runners = {
                "avx512": self.ours(f"{name}, {setting}", load),
                "avx2": self.ours(f"{name}, {setting}, avx2", load, self.avx2),
            }
            self.race("tiers", name, setting, runners)

    def products(self) -> None:
        """Figures are multiply-adds per second."""

        def rate(shape: tuple[int, int, int], int8: bool) -> float:
            return 1e9 * math.prod(shape) / self.task("product", {"shape": shape, "int8": int8})()

        def peak(int8: bool) -> float:
            return float(self.pulsed.ask("peak", int8=int8)["per_second"])

        for shape in PRODUCTS:
            self.release("×".join(map(str, shape)), "", "product", {"shape": shape})
        if "products" not in self.wanted:
            return
        for section, shapes, int8 in (("products", PRODUCTS, False), ("int8 products", INT_PRODUCTS, True)):
            for shape in shapes:
                runners: Runners = {"product": partial(rate, shape, int8), "peak": partial(peak, int8)}
                self.race(section, "×".join(map(str, shape)), "", runners)

    def check(self, name: str, source: Source, expected: Feed, pulses: list[int], early_rows: int = 0) -> None:
        """Raise a Refusal unless each build and tier that will be timed gives the expected output."""
        tiers = filter(None, (self.pulsed, self.avx2))
        self.findings.errors[name] = max(self.error(c, source, expected, pulses, early_rows) for c in tiers)
        if "release" in self.wanted:
            with self.setup.start(self.setup.programs.release_contender) as release:
                try:
                    self.error(release, source, expected, pulses, 0)
                except Refusal as refusal:
                    raise Refusal(f"in the release, {refusal}") from refusal

    def error(self, contender: Contender, source: Source, expected: Feed, pulses: list[int], early_rows: int) -> float:
        path, errors = self.scratch / "outputs.npz", []
        for pulse in pulses:
            contender.ask("outputs", **source, pulse=pulse, output=path)
            with np.load(path) as outputs:
                actual = {port: rows[early_rows:] for port, rows in outputs.items()}
            errors.append(require_agreement(actual, expected, OUR_TOLERANCE))
        return max(errors)

    def release(self, name: str, setting: str, task: str, request: Source, cores: set[int] | None = None) -> None:
        if "release" in self.wanted:
            race_release(self.setup, name, setting, task, request, cores)

    def ours(self, label: str, load: Source, contender: Contender | None = None) -> Callable[[], float]:
        def turn() -> float:
            duration = int(1e9 * self.seconds)
            result = (contender or self.pulsed).ask("measure", **load, duration=duration)
            self.findings.allocations[label].append(result["allocs"])
            return float(result["ns_per_pulse"]["p50"])

        return turn

    def task(self, task: str, request: Source) -> Callable[[], float]:
        duration = int(1e9 * self.seconds)
        return lambda: float(self.pulsed.ask(task, **request, duration=duration)["ns"])

    def theirs(self, name: str, setting: str, peer: str, choices: Sequence[Sequence[Callable[[], Call]]]) -> Runners:
        """A peer's runner, with the best of the choices for each file; none if it refuses."""
        try:
            calls = [fastest(forms) for forms in choices]
        except Refusal as refusal:
            self.findings.refusals.append((name, setting, peer, str(refusal)))
            return {}
        forms = "; ".join(call.form for call in calls)
        subtracted = sum(overhead(call) / call.streams for call in calls)
        self.findings.forms.append((name, setting, peer, forms, subtracted))
        return {peer: partial(net_time, calls, self.seconds)}

    def race(self, section: str, name: str, setting: str, runners: Runners) -> None:
        self.findings.add(section, name, setting, race(runners, self.rounds))
