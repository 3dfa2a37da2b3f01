"""Speech recognisers against sherpa-onnx, from samples to tokens, a hop at a time. Pulsed also makes captions.

- Tokens come first. With float weights Pulsed's must equal sherpa-onnx's. With int8 they may differ from those in
  as many as sherpa-onnx's own int8 does, plus 5%. If that is over half of them, as with random weights, the
  encoder's first rows are checked instead.
- Figures are real-time streams on one core. Each engine counts with its faster weights. For several streams,
  sherpa-onnx counts with a batch if the files allow one and it is faster, and otherwise with its speed for one.
- Peak memory is a fresh process's, with one live stream. What Python and numpy take is subtracted from sherpa-onnx's.
"""

import difflib
import json
import subprocess
import sys
import wave
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import yaml

from . import memory
from .agreement import Array, Refusal
from .encoder import check_int8_rows
from .findings import Race, plural, race
from .pulsed import ALL_CORES, Contender, on_cores
from .setup import Setup
from .sherpa import Sherpa, can_batch, open_recogniser

LARGE, TRAINED = "zipformer2-66m", "zipformer-trained"
SPEECH = ["read_0880.wav", "read_0930.wav"]
STREAMS, BEAM = (1, 16), 4
TRAINED_BEAM = f"{TRAINED}, beam {BEAM}"
# A recogniser's hop takes milliseconds, so its turns are this many times the usual length.
TURN_FACTOR = 5
# The share of the tokens by which Pulsed's int8 may be further from the float transcript than sherpa-onnx's is.
INT8_LEEWAY = 0.05
# Random weights magnify any rounding. Once sherpa-onnx's own int8 changes this share, either count is chance.
INT8_CHAOS = 0.5
FILE_KEYS = {"file", "decoder", "joiner", "labels_file"}


def join_recordings(paths: Sequence[Path], rate: int, joined: Path) -> Array:
    """Write them as one file, and return its samples. Neither engine has to resample it."""
    data = b""
    for path in paths:
        try:
            with wave.open(str(path)) as file:
                if (file.getnchannels(), file.getsampwidth(), file.getframerate()) != (1, 2, rate):
                    raise wave.Error("it has another form")
                data += file.readframes(file.getnframes())
        except (OSError, EOFError, wave.Error) as error:
            raise Refusal(f"{path} must be 16-bit mono at {rate} Hz: {error}") from error
    with wave.open(str(joined), "wb") as out:
        out.setparams((1, 2, rate, 0, "NONE", ""))
        out.writeframes(data)
    return np.frombuffer(data, "<i2").astype(np.float32) / 32768


def draft_pipelines(pulse: Path, folder: Path, beam: int) -> dict[str, Path]:
    """Return a pipeline file for each kind of weights in the folder. Both engines run the files that it names."""
    pipelines, refusal = {}, ""
    for weights in ("float", "int8"):
        command = [str(pulse), "init", str(folder.resolve()), "--weights", weights, "-o", "-"]
        command += ["--beam", str(beam)] if beam > 1 else []
        # From the root, the draft's paths lead to the same files for every program.
        draft = subprocess.run(command, capture_output=True, text=True, cwd="/", check=False)
        refusal = draft.stderr
        if draft.returncode == 0:
            pipeline = yaml.safe_load(draft.stdout)
            for stage in pipeline["stages"].values():
                stage |= {key: str(Path("/", stage[key])) for key in stage.keys() & FILE_KEYS}
            pipelines[weights] = pulse.with_name(f"{weights}.yaml")
            pipelines[weights].write_text(yaml.safe_dump(pipeline, sort_keys=False))
    if not pipelines:
        raise Refusal(refusal.strip())
    return pipelines


def differences(wanted: list[str], got: list[str]) -> int:
    """Count the tokens that must change. sherpa-onnx writes a word's mark as a space."""
    a, b = ([token.replace("▁", " ") for token in tokens] for tokens in (wanted, got))
    edits = difflib.SequenceMatcher(None, a, b, autojunk=False).get_opcodes()
    return sum(max(i2 - i1, j2 - j1) for kind, i1, i2, j1, j2 in edits if kind != "equal")


def fill_large(corpus: Path, folder: Path) -> Path:
    """Draw the large zipformer's weights, unless the folder has the last file that fill.py writes."""
    skeleton = corpus / "recognisers" / LARGE
    if not (folder / "joiner.int8.onnx").exists():
        print(f"writing {LARGE} in {folder}", file=sys.stderr)
        with on_cores(ALL_CORES):
            subprocess.run([sys.executable, skeleton / "fill.py", skeleton, folder], stdout=sys.stderr, check=True)
    return folder


class Entrant:
    """One kind of weights, in both engines."""

    def __init__(self, setup: Setup, pulsed: Contender, pipeline: Path, recordings: Sequence[Path]):
        self.pulsed, self.seconds = pulsed, TURN_FACTOR * setup.seconds
        settings, recording = yaml.safe_load(pipeline.read_text()), setup.scratch / "speech.wav"
        self.stages, self.rate = settings["stages"], settings["inputs"]["audio"]["rate"]
        self.sound = join_recordings(recordings, self.rate, recording)
        self.source = {"model": pipeline, "input": recording}
        self.run = [str(setup.programs.pulse), "run", str(pipeline), str(recording)]
        self.command = [*self.run, "--port", "tokens", "--to", "jsonl", "-o", "-"]
        self.taps = setup.scratch / "taps.npz"
        self.hop = pulsed.ask("measure", **self.source, pulses=memory.HOPS)["pulse"]
        self.peak_bytes = memory.peak_bytes(pulsed.process.pid)
        recogniser = open_recogniser(self.stages)
        self.sherpa = partial(Sherpa, recogniser, self.sound, self.rate, self.hop)
        self.batches = can_batch(recogniser, self.sound, self.rate, self.hop)

    def our_tokens(self) -> list[str]:
        events = subprocess.run(self.command, stdout=subprocess.PIPE, text=True, check=True).stdout
        return [json.loads(line)["label"] for line in events.splitlines()]

    def check_rows(self, against: "Entrant") -> str:
        taps = [f"--{flag}={stage}" for stage in ("features", "encoder") for flag in ("tap", "port")]
        subprocess.run([*self.run, *taps, "-o", self.taps], stdout=subprocess.DEVNULL, check=True)
        files = (entrant.stages["encoder"]["file"] for entrant in (against, self))
        with np.load(self.taps) as rows:
            return check_int8_rows(rows["encoder"], rows["features"], *files)

    def their_tokens(self) -> list[list[str]]:
        return self.sherpa(2 if self.batches else 1, self.batches).transcribe(self.stages["tail"]["seconds"])

    def peaks(self) -> Race:
        peaks = memory.peak_memory(self.command, self.stages, self.sound, self.rate, self.hop)
        return {"pulsed": [self.peak_bytes]} | {name: [size] for name, size in peaks.items()}

    def ours(self, streams: int) -> Callable[[], float]:
        request = {**self.source, "streams": streams, "duration": int(self.seconds * 1e9)}
        return lambda: float(self.pulsed.ask("measure", **request)["streams_per_core"])

    def theirs(self, streams: int) -> Callable[[], float]:
        peer = self.sherpa(streams, streams > 1)
        for _ in range(3):  # The first pulses only fill the encoder's window.
            peer.play()
        return partial(peer.streams_per_core, self.seconds)


def check_tokens(entrants: dict[str, Entrant]) -> str:
    """Say how the transcripts compare with sherpa-onnx's first, or raise a Refusal."""
    reference: list[str] = []
    sentences = []
    for weights, entrant in entrants.items():
        transcripts = entrant.their_tokens()
        reference = reference or transcripts[0]
        ours = differences(reference, entrant.our_tokens())
        theirs = max(differences(reference, tokens) for tokens in transcripts)
        sentences.append(
            f"With {weights}, Pulsed differs in {ours} of {len(reference)} tokens, sherpa-onnx in {theirs}."
        )
        if weights == "int8" and reference and theirs > INT8_CHAOS * len(reference):
            sentences.append(f"That is chance. {entrant.check_rows(entrants['float'])}")
        elif not reference or ours > theirs + (INT8_LEEWAY * len(reference) if weights == "int8" else 0):
            raise Refusal(sentences[-1])
    if not all(entrant.batches for entrant in entrants.values()):
        sentences.append("sherpa-onnx cannot batch these files.")
    return " ".join(sentences)


@dataclass
class Recogniser:
    name: str
    folder: Path
    recordings: Sequence[Path]
    beam: int = 1
    streams: Sequence[int] = STREAMS

    def compare(self, setup: Setup, speed: bool, peaks: bool) -> None:
        with ExitStack() as stack:
            entrants = {
                weights: Entrant(
                    setup, stack.enter_context(setup.start(setup.programs.contender)), file, self.recordings
                )
                for weights, file in draft_pipelines(setup.programs.pulse, self.folder, self.beam).items()
            }
            setup.findings.notes.append(f"{self.name}. {check_tokens(entrants)}")
            if peaks:
                for weights, entrant in entrants.items():
                    setup.findings.add("memory", self.name, weights, entrant.peaks())
            if speed:
                self.race(setup, entrants)

    def race(self, setup: Setup, entrants: dict[str, Entrant]) -> None:
        runners: dict[str, Callable[[], float]] = {}
        for weights, entrant in entrants.items():
            runners |= {f"pulsed {weights} {n}": entrant.ours(n) for n in self.streams}
            batches = {1, *self.streams} if entrant.batches else {1}
            runners |= {f"sherpa-onnx {weights} {n}": entrant.theirs(n) for n in sorted(batches)}
        figures = race(runners, setup.rounds)
        for streams in self.streams:
            best: Race = {}
            for weights in entrants:
                forms = (figures.get(f"sherpa-onnx {weights} {n}") for n in (1, streams))
                best[f"sherpa-onnx {weights}"] = max(filter(None, forms), key=median)
                best[f"pulsed {weights}"] = figures[f"pulsed {weights} {streams}"]
            for engine in ("pulsed", "sherpa-onnx"):
                best[engine] = max((best[f"{engine} {weights}"] for weights in entrants), key=median)
            setup.findings.add("recognisers", self.name, plural(streams, "stream"), best)
