"""Estimate the speed of the NEON kernels' inner loops on a Cortex-A76, and print Markdown.

It needs Go, and llvm-mca and llvm-objdump of LLVM 17 or later, such as Debian's llvm-19. The figures
are estimates: every load is taken to hit L1, and a loop's start and end are left out.

LLVM's "cortex-a76" is its model of the older Cortex-A57, which has half the multipliers. So this uses
the Neoverse N1, the same core for servers, and adds the limit of four instructions decoded in a cycle.

Each routine is shown by its innermost loop with the most vector work. "Of peak" is the share of the cycles
that the loop's multiply-adds need by themselves. "Vector pipes" is how busy those two pipes are with anything.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DECODED_PER_CYCLE = 4
ITERATIONS = 100
MULTIPLY_ADD = re.compile(r"(fml[as]|sdot|smlal2?)\s")
CONDITIONAL_BRANCH = re.compile(r"(b\.\w+|[ct]bn?z)\s.*?0x(\w+)")


@dataclass
class Estimate:
    instructions: int
    cycles: float
    # The cycles that the multiply-adds would take alone, and that a vector pipe is busy on average.
    multiplying: float
    busy: float


def disassemble(objdump: str) -> dict[str, dict[int, str]]:
    """Return each routine's instructions, by address."""
    with tempfile.TemporaryDirectory() as folder:
        binary, arm = Path(folder, "kernels"), os.environ | {"GOOS": "linux", "GOARCH": "arm64", "CGO_ENABLED": "0"}
        subprocess.run(["go", "test", "-c", "-vet=off", "-o", binary, "./kernels"], cwd=ROOT, env=arm, check=True)
        listing = subprocess.check_output([objdump, "-d", "--no-show-raw-insn", "--mattr=+dotprod", binary], text=True)
    return {
        name: {int(address, 16): text for address, text in re.findall(r"(?m)^ *(\w+):\s+([^<\n/]*)", body)}
        for name, body in re.findall(r"(?s)/kernels\.neon(\w+)\.abi0>:\n(.*?)\n\n", listing)
    }


def inner_loop(routine: dict[int, str]) -> list[str]:
    """Return the innermost loop with the most vector work. Those that test single lanes, for tails, come last."""
    branches = ((address, CONDITIONAL_BRANCH.match(text)) for address, text in routine.items())
    spans = [(int(branch[2], 16), end) for end, branch in branches if branch and int(branch[2], 16) <= end]
    loops = [
        [text for address, text in routine.items() if start <= address <= end]
        for start, end in spans
        if not any(start <= other_start and other_end < end for other_start, other_end in spans)
    ]

    def weight(loop: list[str]) -> tuple[bool, int]:
        vector_work = sum(bool(re.search(r"\b[vq]\d", text)) for text in loop)
        return vector_work > 0 and not any(text.startswith("tbz") for text in loop), vector_work

    return max(loops, key=weight, default=[])


def simulate(mca: str, loops: dict[str, list[str]]) -> dict[str, Estimate]:
    source = "start:\n"
    for name, loop in loops.items():
        # The simulator follows no branch, so any target serves.
        lines = (re.sub(r"0x\w+\s*$", "start", text) if re.match(r"b\b|[ct]bn?z|adrp", text) else text for text in loop)
        source += "\n".join([f"# LLVM-MCA-BEGIN {name}", *lines, "# LLVM-MCA-END\n"])
    command = [mca, "-mtriple=aarch64", "-mcpu=neoverse-n1", f"-iterations={ITERATIONS}", "--json"]
    report = json.loads(subprocess.check_output(command, input=source, text=True))
    pipes = {i for i, name in enumerate(report["TargetInfo"]["Resources"]) if name.startswith("N1UnitV")}
    if not pipes:
        raise SystemExit(f"{mca} has no model of the Neoverse N1; it needs LLVM 17 or later")
    estimates = {}
    for region in report["CodeRegions"]:
        loop, costs = region["Instructions"], region["InstructionInfoView"]["InstructionList"]
        # The row after the last instruction's has the totals.
        totals = (
            p for p in region["ResourcePressureView"]["ResourcePressureInfo"] if p["InstructionIndex"] == len(loop)
        )
        estimates[region["Name"]] = Estimate(
            len(loop),
            max(region["SummaryView"]["TotalCycles"] / ITERATIONS, len(loop) / DECODED_PER_CYCLE),
            sum(cost["RThroughput"] for text, cost in zip(loop, costs) if MULTIPLY_ADD.match(text)),
            sum(p["ResourceUsage"] for p in totals if p["ResourceIndex"] in pipes) / len(pipes),
        )
    return estimates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the routines, such as Dense")
    parser.add_argument("--llvm", default="19", metavar="N", help="the version in the names of LLVM's programs (19)")
    arguments = parser.parse_args()
    suffix = arguments.llvm and f"-{arguments.llvm}"
    routines = disassemble(f"llvm-objdump{suffix}")
    loops = {name: inner_loop(routine) for name, routine in routines.items() if re.search(arguments.pattern, name)}
    if not any(loops.values()):
        parser.error(f"no routine with a loop matches {arguments.pattern!r}")
    print("| routine | instructions | cycles | of peak | vector pipes |\n|---|---|---|---|---|")
    for name, e in simulate(f"llvm-mca{suffix}", {name: loop for name, loop in loops.items() if loop}).items():
        share = f"{e.multiplying / e.cycles:.0%}" if e.multiplying else "–"
        print(f"| {name} | {e.instructions} | {e.cycles:.1f} | {share} | {e.busy / e.cycles:.0%} |")


if __name__ == "__main__":
    main()
