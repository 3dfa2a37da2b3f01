"""`pulse run` with no flags for speed, against the release's: the whole process, with all the cores.

Both must first give the corpus's output. The file that is timed is the corpus's input, repeated.
"""

import subprocess
import wave
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import numpy as np

from .agreement import OUR_TOLERANCE, Feed, Refusal, require_agreement
from .exported import Case
from .findings import race
from .published import BUILTINS
from .pulsed import ALL_CORES, offline_environment, on_cores
from .setup import Setup

# It stands for the models that wait for their weights when they are fed a hop at a time.
EXPORTED_MODELS = {"gru_denoiser"}
SOUND_SECONDS, REPEATS = 60, 10
MOST_ROUNDS = 5


def run(setup: Setup, pulse: Path, model: str | Path, ports: Feed, file: Path) -> float:
    """Return the nanoseconds that it takes to write the ports to outputs.npz."""
    command: list[str | Path] = [pulse, "run", model, file, "-o", setup.scratch / "outputs.npz"]
    command += [f"--port={port}" for port in ports]
    with on_cores(ALL_CORES):
        start = perf_counter_ns()
        ended = subprocess.run(
            command, env=offline_environment(setup.corpus), capture_output=True, text=True, check=False
        )
        elapsed = perf_counter_ns() - start
    if ended.returncode:
        raise Refusal(f"{pulse} run: {ended.stderr.strip()}")
    return elapsed


def race_commands(setup: Setup, name: str, model: str | Path, checked: Path, expected: Feed, timed: Path) -> None:
    runners: dict[str, Callable[[], float]] = {}
    for build, pulse in {"pulsed": setup.programs.pulse, "release": setup.programs.release_pulse}.items():
        run(setup, pulse, model, expected, checked)
        early = BUILTINS[name].early_rows if name in BUILTINS and build == "pulsed" else 0
        with np.load(setup.scratch / "outputs.npz") as outputs:
            actual = {port: outputs[port].ravel()[early:] for port in expected}
        require_agreement(actual, expected, OUR_TOLERANCE)
        runners[build] = partial(run, setup, pulse, model, expected, timed)
    setup.findings.add("run", name, "", race(runners, min(setup.rounds, MOST_ROUNDS)))


def run_builtin(setup: Setup, name: str) -> None:
    recording, long = setup.corpus / "audio" / BUILTINS[name].recording, setup.scratch / "long.wav"
    with wave.open(str(recording)) as short, wave.open(str(long), "wb") as out:
        out.setparams(short.getparams())
        samples = np.frombuffer(short.readframes(short.getnframes()), "<i2")
        out.writeframes(np.resize(samples, SOUND_SECONDS * short.getframerate()).tobytes())
    expected = np.load(setup.corpus / "published" / name / "expected.npz")
    race_commands(setup, name, name, recording, {port: expected[port] for port in BUILTINS[name].outputs}, long)


def run_exported(setup: Setup, name: str, case: Case) -> None:
    examples, long = case.examples(), setup.scratch / "long.npz"
    feed: dict[str, Any] = {n: np.concatenate([x] * REPEATS, case.inputs[n]) for n, x in examples.feeds[0].items()}
    np.savez(long, **feed)
    race_commands(setup, name, examples.path, case.folder / "input.npz", examples.results[0], long)
