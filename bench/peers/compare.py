"""Compare Pulsed with other engines and with its own release, and print each target as met or short.

It needs Linux, git, Go and Python 3.11 or later, and installs the peers in a virtual environment, with
their telemetry off. Run it on an idle machine. Figures go to standard error as they come, and the
report, in Markdown, to standard output. Ctrl-C reports what has been measured. The status is 1 if a
model fails or gives wrong output; a missed target only shows in the report.

sections, for --only:
  recognisers  the large and the trained zipformer against sherpa-onnx, at 1 and 16 streams
  beam         the trained one with a beam of 4
  memory       the large one's peak memory
  floors       64 streams of each built-in, against the time of its multiply-adds at peak
  streams      the built-ins at 1 and 64 streams, against onnxruntime, tract and OpenVINO
  whole        each exported model's input as one pulse, against one call of onnxruntime
  service      the service's CPU for a chunk, against the release's; core-mode or durable-mode picks one
  capacity     the streams that it holds, likewise
  run          `pulse run` with its defaults, against the release's
  release      each case of the release's own harness, against the release
  main         all of the above
  pulsing      the exported models against tract's own pulsing, at one hop and at 64
  quantised    the integer models: TFLite files against LiteRT, and ONNX files against onnxruntime
  tiers        avx2 against avx512
  products     large matrix products, of floats and of int8, against the core's peak for each
  silence      a minute of zeros, after speech, against a minute of speech
  load         loading each built-in, with its files in the page cache
  cores        two cores against one, at 256 streams

environment:
  PULSE_KERNELS  the tier. With avx2 or a -nodot tier, the other instruction sets are hidden from the
                 peers too, by trapping CPUID. That needs a C compiler, and a machine that allows it
  PULSE_RELEASE  the release's `pulse`, which is otherwise built from git history

docs/performance.md has the method, and each file in harness/ has the details of its own.
"""

import argparse
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "pulsed-bench")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("corpus", type=Path, help="the test corpus, which PULSE_CORPUS names")
    add(
        "--only",
        type=lambda text: text.split(","),
        action="extend",
        default=[],
        metavar="NAMES",
        help="sections, models, modes and peers, separated by commas; a kind that is not named runs in full",
    )
    add("--record", type=Path, metavar="PAGE", help="fill this tier's column of the targets in a Markdown page")
    add("--filled", type=Path, metavar="FOLDER", help="make or reuse the large zipformer here (default in the cache)")
    add("--trial", type=float, default=2, metavar="SECONDS", help="length of a service's trial (default 2)")
    add("--load", type=int, metavar="N", help="streams for a service's cost (default 1000, or 300 in durable mode)")
    arguments = parse_with_race_options(parser)
    if not (arguments.corpus / "exported/cases.json").is_file():
        parser.error(f"{arguments.corpus} is no corpus: it lacks exported/cases.json")
    if arguments.record and not arguments.record.is_file():
        parser.error(f"--record needs a page that exists, not {arguments.record}")
    if not 0.1 <= arguments.trial <= 600 or arguments.load is not None and arguments.load < 1:
        parser.error("--trial must be from 0.1 to 600, and --load at least 1")
    return arguments


def parse_with_race_options(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Add the options that every race has, and check them."""
    add = parser.add_argument
    add("--venv", type=Path, default=HERE / ".venv", help="make or reuse this environment (default .venv, here)")
    add("--cache", type=Path, default=CACHE, help="keep the release's programs here (default %(default)s)")
    add("--rounds", type=int, default=7, help="turns for each engine (default 7)")
    add("--seconds", type=float, default=0.05, help="length of a turn (default %(default)s)")
    add("--core", type=int, help="the core to pin to (default the last)")
    add("--installed", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    if sys.platform != "linux":
        parser.error("pinning to a core needs Linux")
    if shutil.which("go") is None:
        parser.error("go is not on the PATH; it is needed to build Pulsed")
    if arguments.rounds < 1 or not 0 < arguments.seconds <= 60:
        parser.error("--rounds must be at least 1, and --seconds above 0 and up to 60")
    cores = sorted(os.sched_getaffinity(0))
    if arguments.core is None:
        arguments.core = cores[-1]
    if arguments.core not in cores:
        parser.error(f"--core must be one of {cores}")
    return arguments


def install(folder: Path) -> Path:
    """Give the environment the pinned peers, and return its interpreter."""
    python = folder.absolute() / "bin/python"
    if not python.exists():
        print(f"installing the peers in {folder}", file=sys.stderr)
        venv.create(folder, with_pip=True)
    pip = [str(python), "-m", "pip", "install", "-q", "--disable-pip-version-check"]
    requirements = ["-r", str(HERE / "requirements.txt")]
    if subprocess.run(pip + requirements, stdout=sys.stderr, check=False).returncode:
        sys.exit(f"{Path(sys.argv[0]).name}: the peers could not be installed in {folder}")
    return python


def enter_environment(arguments: argparse.Namespace) -> None:
    """Start again with the peers' interpreter, unless this is it. Call it before a peer is imported."""
    if not arguments.installed:
        python = install(arguments.venv)
        os.execv(python, [str(python), *sys.argv, "--installed"])
    from harness.features import hold_peers_to_tier

    hold_peers_to_tier()


def main() -> int:
    arguments = parse_arguments()
    enter_environment(arguments)
    from harness.comparison import compare

    return compare(arguments)


if __name__ == "__main__":
    sys.exit(main())
