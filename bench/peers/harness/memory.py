"""The peak memory of a recogniser's one stream, in processes that hold nothing else."""

import multiprocessing
import os
import resource
import subprocess
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from .agreement import Array

# A peak is read once the stream has played so many hops.
HOPS = 8


def peak_bytes(pid: int) -> float:
    """Return the most memory that a process has held. Its resource usage would include its parent's."""
    fields = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return 1024 * int(fields["VmHWM"].split()[0])


def measure_alone(command: list[str], stages: dict[str, Any], sound: Array, rate: int, hop: int) -> dict[str, float]:
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    peaks = {"python": peak_bytes(os.getpid()), "run": 1024.0 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}
    from .sherpa import Sherpa, open_recogniser  # Its libraries are its own cost, and not Python's.

    peer = Sherpa(open_recogniser(stages), sound, rate, hop, 1, batched=False)
    for _ in range(HOPS):
        peer.play()
    return peaks | {"sherpa-onnx": peak_bytes(os.getpid()) - peaks["python"]}


def peak_memory(command: list[str], stages: dict[str, Any], sound: Array, rate: int, hop: int) -> dict[str, float]:
    """Return the peaks of Python with numpy, of sherpa-onnx beyond that, and of the command, as "run"."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        return fresh.submit(measure_alone, command, stages, sound, rate, hop).result()
