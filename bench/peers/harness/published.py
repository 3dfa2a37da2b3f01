"""The built-in pipelines as the peers see them: ONNX files, and real frames for each.

The peers run no front end. GTCRN is its authors' simplified export. For openwakeword they run the embedding model
on each full window, as its authors do.
"""

import wave
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from .agreement import Array, Feed
from .calls import Call, Examples, attempts
from .engines import open_onnxruntime

# A batch of this many streams takes one example for each.
EXAMPLES = 64


@dataclass
class Stage:
    examples: Examples
    # The batch axis of each input and of each output, if the model takes a batch.
    batch_axes: list[int] = field(default_factory=list)

    def attempts(self, peer: str, streams: int) -> list[Callable[[], Call]]:
        """Ways for a peer to run so many streams: one by one, or as a batch."""
        ways = attempts(peer, self.examples)
        if streams > 1 and self.batch_axes:
            ways += attempts(peer, self.batched, streams)
        return ways

    @cached_property
    def batched(self) -> Examples:
        def join(feeds: list[Feed]) -> list[Feed]:
            return [
                {
                    name: np.concatenate([feed[name] for feed in order], axis)
                    for name, axis in zip(feeds[0], self.batch_axes)
                }
                for order in (feeds, feeds[::-1])
            ]

        one = self.examples
        return Examples(one.path, join(one.feeds), join(one.results), one.constants)


def record(path: Path, frames: Iterable[Array], **constants: Array) -> Examples:
    """Run frames through the first input. Each later output is the state of a later input."""
    session = open_onnxruntime(path.read_bytes())
    first, *rest = (p for p in session.get_inputs() if p.name not in constants)
    names = [port.name for port in session.get_outputs()]

    def shape(declared: list[object]) -> list[int]:
        return [size if isinstance(size, int) else 1 for size in declared]

    state = [np.zeros(shape(port.shape), np.float32) for port in rest]
    examples = Examples(path, [], [], constants)
    for frame in frames:
        feed = {first.name: np.ascontiguousarray(frame, np.float32)}
        feed |= {port.name: x for port, x in zip(rest, state)}
        results = session.run(None, feed | constants)
        state = results[1:]
        examples.feeds.append(feed)
        examples.results.append(dict(zip(names, results)))
    return examples


def first_outputs(examples: Examples) -> Array:
    return np.array([next(iter(result.values())) for result in examples.results])


def cut(rows: Array, size: int, hop: int, count: int = EXAMPLES) -> Array:
    return np.array([rows[None, i * hop : i * hop + size] for i in range(count)])


def silero(folder: Path, audio: Array) -> list[Stage]:
    frames = cut(audio, 576, 512)
    return [Stage(record(folder / "silero_vad.onnx", frames, sr=np.array(16000)), [0, 1])]


def dtln(folder: Path, audio: Array) -> list[Stage]:
    spectra = np.fft.rfft(cut(audio, 512, 128))[:, None]
    masks = record(folder / "model_1.onnx", np.abs(spectra))
    masked = np.fft.irfft(spectra * first_outputs(masks))
    return [Stage(masks), Stage(record(folder / "model_2.onnx", masked))]


def gtcrn(folder: Path, audio: Array) -> list[Stage]:
    spectra = np.fft.rfft(cut(audio, 512, 256) * np.sqrt(np.hanning(513)[:-1]))
    frames = np.stack([spectra.real, spectra.imag], -1)[:, :, :, None]
    return [Stage(record(folder / "gtcrn_simple.onnx", frames))]


def openwakeword(folder: Path, audio: Array) -> list[Stage]:
    hops = EXAMPLES + 16 + 10
    mel = record(folder / "melspectrogram.onnx", cut(audio * 32768, 1760, 1280, hops))
    rows = first_outputs(mel).reshape(-1, 32, 1) / 10 + 2
    embedding = record(folder / "embedding_model.onnx", cut(rows, 76, 8, EXAMPLES + 16))
    features = cut(first_outputs(embedding).reshape(-1, 96), 16, 1)
    for examples in (mel, embedding):
        del examples.feeds[EXAMPLES:], examples.results[EXAMPLES:]
    words = ("alexa_v0.1.onnx", "hey_mycroft_v0.1.onnx")
    heads = [Stage(record(folder / word, features)) for word in words]
    return [Stage(mel, [0]), Stage(embedding, [0]), *heads]


@dataclass
class Builtin:
    recording: str
    outputs: list[str]
    pulse_seconds: float
    build: Callable[[Path, Array], list[Stage]]
    # The corpus has the rows of full windows, and a prefill gives so many before those.
    early_rows: int = 0

    def stages(self, corpus: Path, name: str) -> list[Stage]:
        with wave.open(str(corpus / "audio" / self.recording)) as file:
            samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
        return self.build(corpus / "published" / name, samples / 32768)


BUILTINS = {
    "silero-vad": Builtin("speech.wav", ["speech"], 0.032, silero),
    "dtln": Builtin("noisy.wav", ["audio"], 0.008, dtln),
    "gtcrn": Builtin("noisy.wav", ["audio"], 0.016, gtcrn),
    "openwakeword": Builtin("wakewords.wav", ["alexa", "hey_mycroft"], 0.08, openwakeword, early_rows=24),
}
