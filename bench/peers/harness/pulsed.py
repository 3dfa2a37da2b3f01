"""Pulsed's side: a process of bench/peers/contender for each tier and set of cores."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from .agreement import Refusal


def build(folder: Path) -> Path:
    program, bench = folder / "contender", Path(__file__).resolve().parents[2]
    command = ["go", "build", "-o", str(program), "./peers/contender"]
    if subprocess.run(command, cwd=bench, check=False).returncode:
        raise SystemExit("compare.py: Pulsed could not be built")
    return program


class Contender:
    def __init__(self, program: Path, corpus: Path, cores: set[int], tier: str = ""):
        settings = {"PULSE_MODELS": str(corpus / "published"), "PULSE_OFFLINE": "1"}
        settings["GOMAXPROCS"] = str(len(cores))
        if tier:
            settings["PULSE_KERNELS"] = tier
        ours = os.sched_getaffinity(0)
        os.sched_setaffinity(0, cores)  # The child inherits it.
        self.process = subprocess.Popen(
            [program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | settings,
            text=True,
        )
        os.sched_setaffinity(0, ours)

    def ask(self, task: str, **request: object) -> Any:
        assert self.process.stdin and self.process.stdout
        line = json.dumps({"task": task, **request}, default=str)
        print(line, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            raise SystemExit(f"compare.py: Pulsed ended while it ran {line}")
        fields = json.loads(answer)
        if "error" in fields:
            raise Refusal(fields["error"])
        return fields

    def close(self) -> None:
        self.process.communicate()
