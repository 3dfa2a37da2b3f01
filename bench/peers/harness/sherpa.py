"""sherpa-onnx's side of the comparison of recognisers."""

import multiprocessing
import os
import time
from typing import Any

import numpy as np
import sherpa_onnx

from .agreement import Array


def open_recogniser(stages: dict[str, Any]) -> Any:
    """Load the files that the stages of Pulsed's pipeline name, for the same search on one thread."""
    search, encoder = stages["tokens"], stages["encoder"]["file"]
    common = {"tokens": search["labels_file"], "num_threads": 1, "feature_dim": stages["features"]["bands"]}
    kinds = sherpa_onnx.OnlineRecognizer
    if search["type"] == "transducer":
        if search.get("beam", 1) > 1:
            common |= {"decoding_method": "modified_beam_search", "max_active_paths": search["beam"]}
        return kinds.from_transducer(encoder=encoder, decoder=search["decoder"], joiner=search["joiner"], **common)
    if stages["features"].get("style") == "nemo":
        return kinds.from_nemo_ctc(model=encoder, **common)
    return kinds.from_zipformer2_ctc(model=encoder, **common)


class Sherpa:
    """Streams that play one recording in a loop, each from a place of its own."""

    def __init__(self, recogniser: Any, sound: Array, rate: int, hop: int, streams: int, batched: bool):
        self.recogniser, self.rate, self.hop, self.batched = recogniser, rate, hop, batched
        self.length, self.tape = len(sound), np.resize(sound, len(sound) + hop)
        self.streams = [recogniser.create_stream() for _ in range(streams)]
        self.places = [len(sound) * number // streams for number in range(streams)]

    def decode(self) -> None:
        while ready := [stream for stream in self.streams if self.recogniser.is_ready(stream)]:
            for group in [ready] if self.batched else [[stream] for stream in ready]:
                self.recogniser.decode_streams(group)

    def play(self) -> None:
        for stream, place in zip(self.streams, self.places):
            stream.accept_waveform(self.rate, self.tape[place : place + self.hop])
        self.places = [(place + self.hop) % self.length for place in self.places]
        self.decode()

    def streams_per_core(self, seconds: float) -> float:
        hops, start = 0, time.perf_counter()
        while hops == 0 or time.perf_counter() - start < seconds:
            self.play()
            hops += len(self.streams)
        return hops * self.hop / self.rate / (time.perf_counter() - start)

    def transcribe(self, tail: float) -> list[list[str]]:
        """Give each stream the whole recording and so many seconds of zeros, and return their tokens."""
        for stream in self.streams:
            stream.accept_waveform(self.rate, np.pad(self.tape[: self.length], (0, round(tail * self.rate))))
            stream.input_finished()
        self.decode()
        return [self.recogniser.tokens(stream) for stream in self.streams]


def can_batch(recogniser: Any, sound: Array, rate: int, hop: int) -> bool:
    """Try it in a copy of this process, since a model exported for one stream may end that."""

    def attempt() -> None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        Sherpa(recogniser, sound[:rate], rate, hop, 2, batched=True).transcribe(1)

    child = multiprocessing.get_context("fork").Process(target=attempt)
    child.start()
    child.join()
    return child.exitcode == 0
