"""Compare Pulsed with sherpa-onnx on a recogniser of your own, and print Markdown.

It needs what compare.py does, but no corpus. harness/recognition.py describes the method.
"""

import argparse
import sys
from pathlib import Path

from compare import enter_environment, parse_with_race_options


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, metavar="FOLDER", help="a recogniser in sherpa-onnx's layout")
    add("recordings", type=Path, nargs="+", metavar="WAV", help="speech, as 16-bit mono at the model's rate")
    add("--streams", type=int, nargs="+", default=[1, 16], metavar="N", help="batch sizes (default 1 16)")
    add("--beam", type=int, default=1, metavar="N", help="hypotheses in a transducer's search (default 1)")
    arguments = parse_with_race_options(parser)
    if min(arguments.beam, *arguments.streams) < 1:
        parser.error("--streams and --beam must be at least 1")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    enter_environment(arguments)
    from harness.comparison import compare_recogniser

    return compare_recogniser(arguments)


if __name__ == "__main__":
    sys.exit(main())
