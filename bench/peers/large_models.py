"""Compare the load time and peak memory of Pulsed and onnxruntime on large models, and print Markdown.

FOLDER is what tools/export_large_models.py writes. This needs Linux, Go, and a Python with numpy,
onnx and onnxruntime. It exits with 1 if Pulsed fails on a model or gives wrong output.

- Each load is a fresh process, with the file in the page cache, and the engines take turns. Pulsed's
  time is all of `pulse inspect`. onnxruntime's is only the making of its session, with its default
  optimisations and one thread. The table has the median.
- A peak is the process's largest resident size, which for onnxruntime includes Python. It is taken
  for a load, and for a run: all of the input for Pulsed, and one call for onnxruntime.
- The bound on time is three times onnxruntime's, or 1 s if that is more.
- The bound on memory is 1.5 times the model's files, plus 100 MB, plus the activations: the most bytes
  that depend on the input and are alive at once in one call, with the nodes in the file's order.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

HERE = Path(__file__).resolve().parent
MB = 1e6


@dataclass
class Process:
    seconds: float
    peak_bytes: int
    output: str


def measure(*command: object) -> Process:
    """Run a fresh process. Its peak starts at this one's size, so nothing large is imported here."""
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True, cwd=HERE) as child:
        assert child.stdout
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"large_models.py: {' '.join(map(str, command[:4]))} failed")
    return Process(time.perf_counter() - start, usage.ru_maxrss * 1024, output)


def ask_peer(task: str, *paths: Path) -> tuple[Any, int]:
    """Return the answer to a task of harness/loading.py, and the peak of its process."""
    process = measure(sys.executable, "-m", "harness.loading", task, *paths)
    return json.loads(process.output), process.peak_bytes


def compare(pulse: Path, case: Path, rounds: int) -> list[str]:
    """Return the cells of one model's row."""
    model, flags, output = case / "model.onnx", (case / "flags").read_text().split(), pulse.with_name("output.npz")
    run = measure(pulse, "run", model, case / "input.npz", "-o", output, *flags)
    error, _ = ask_peer("error", case, output)
    _, peer_run_peak = ask_peer("run", case)
    activations, _ = ask_peer("activations", case)
    ours, peers = [], []
    for _ in range(rounds):
        ours.append(measure(pulse, "inspect", model, *flags))
        peers.append(ask_peer("load", case))

    weights = sum(file.stat().st_size for file in case.glob("model.onnx*"))
    seconds, peer_seconds = median(load.seconds for load in ours), median(seconds for seconds, _ in peers)
    load_peak, peer_load_peak = max(load.peak_bytes for load in ours), max(peak for _, peak in peers)
    most_seconds, most_bytes = max(3 * peer_seconds, 1), 1.5 * weights + 100 * MB + activations
    met = seconds <= most_seconds and max(load_peak, run.peak_bytes) <= most_bytes
    return [
        case.name,
        f"{weights / MB:.1f}, {activations / MB:.0f}",
        f"{seconds:.2f} / {peer_seconds:.2f}",
        f"{load_peak / MB:.0f} / {peer_load_peak / MB:.0f}",
        f"{run.peak_bytes / MB:.0f} / {peer_run_peak / MB:.0f}",
        f"{most_seconds:.2f} s, {most_bytes / MB:.0f} MB: {'met' if met else '**missed**'}",
        f"{error:.1e}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("names", nargs="*", metavar="NAME", help="models in the folder; the default is all")
    parser.add_argument("--rounds", type=int, default=5, help="loads by each engine (default 5)")
    arguments = parser.parse_args()
    cases = [flags.parent.resolve() for flags in sorted(arguments.folder.glob("*/flags"))]
    cases = [case for case in cases if not arguments.names or case.name in arguments.names]
    if not cases or len(cases) < len(set(arguments.names)):
        parser.error(f"{arguments.folder} lacks the models; write them with tools/export_large_models.py")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")

    with tempfile.TemporaryDirectory() as folder:
        pulse = Path(folder, "pulse")
        measure("go", "build", "-o", pulse, "../../cmd/pulse")
        print("Each pair is Pulsed / onnxruntime.\n")
        print(
            "| model | weights, activations (MB) | load (s) | peak of load (MB) | peak of run (MB) | bounds | error |"
        )
        print("|---" * 7 + "|")
        for case in cases:
            print("|", " | ".join(compare(pulse, case, arguments.rounds)), "|", flush=True)


if __name__ == "__main__":
    main()
