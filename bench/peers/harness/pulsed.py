"""Pulsed's side: its programs, built from this tree and from the release's, and their processes."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from .agreement import Refusal

ROOT = Path(__file__).resolve().parents[3]
RELEASE_COMMIT = "1dd431c"
# It is read before the harness pins itself to one of them.
ALL_CORES = os.sched_getaffinity(0)


@contextmanager
def on_cores(cores: set[int]) -> Iterator[None]:
    """Processes that start meanwhile keep these cores."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def build(source: Path, package: str, program: Path) -> Path:
    with on_cores(ALL_CORES):
        command = ["go", "build", "-o", str(program), package]
        status = subprocess.run(command, cwd=source, env=os.environ | {"CGO_ENABLED": "0"}, check=False).returncode
    if status:
        sys.exit(f"{package} could not be built in {source}")
    return program


@dataclass
class Programs:
    """Each is built when it is first needed. The release's are kept in the cache, for each version of Go."""

    scratch: Path
    cache: Path

    @cached_property
    def contender(self) -> Path:
        return build(ROOT, "./bench/peers/contender", self.scratch / "contender")

    @cached_property
    def pulse(self) -> Path:
        return build(ROOT, "./cmd/pulse", self.scratch / "pulse")

    @cached_property
    def service_load(self) -> Path:
        return build(ROOT, "./tools/serviceload", self.scratch / "serviceload")

    @cached_property
    def release_contender(self) -> Path:
        return self.from_history("./bench/internal/contender")

    @cached_property
    def release_pulse(self) -> Path:
        named = os.environ.get("PULSE_RELEASE")
        return Path(named).resolve() if named else self.from_history("./cmd/pulse")

    def from_history(self, package: str) -> Path:
        go = subprocess.check_output(["go", "env", "GOVERSION"], cwd=ROOT, text=True).split()[0]
        program = self.cache / f"{RELEASE_COMMIT}-{go}" / Path(package).name
        if program.exists():
            return program
        archive = subprocess.run(["git", "archive", RELEASE_COMMIT], cwd=ROOT, stdout=subprocess.PIPE, check=False)
        if archive.returncode:
            raise Refusal(f"git does not have the release, {RELEASE_COMMIT}")
        with tempfile.TemporaryDirectory() as source:
            subprocess.run(["tar", "-x", "-C", source], input=archive.stdout, check=True)
            return build(Path(source), package, program.with_suffix(".part")).replace(program)


def offline_environment(corpus: Path) -> dict[str, str]:
    return os.environ | {"PULSE_MODELS": str(corpus / "published"), "PULSE_OFFLINE": "1"}


class Contender:
    """A process on the given cores, which answers each line of JSON with another."""

    def __init__(self, command: Sequence[str | Path], corpus: Path, cores: set[int], tier: str = ""):
        settings = offline_environment(corpus) | {"GOMAXPROCS": str(len(cores))}
        if tier:
            settings["PULSE_KERNELS"] = tier
        with on_cores(cores):
            self.process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=settings, text=True
            )

    def ask(self, task: str, **request: object) -> Any:
        assert self.process.stdin and self.process.stdout
        line = json.dumps({"task": task, **request}, default=str)
        try:
            print(line, file=self.process.stdin, flush=True)
            answer = self.process.stdout.readline()
        except BrokenPipeError:
            answer = ""
        if not answer:
            raise Refusal(f"the process ended while it ran {line}")
        fields = json.loads(answer)
        if "error" in fields:
            raise Refusal(fields["error"])
        return fields

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()
