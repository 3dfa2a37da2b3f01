"""Silero VAD as a NATS service on nats-py and onnxruntime, to compare `pulse serve` with.

Usage: service.py MODEL.onnx NATS_URL

It is what a careful Python programmer would write: one session on one thread, all ready streams
in one batch, state in preallocated arrays, and uvloop if it is installed. It speaks only as much of
the protocol as the benchmark uses (16 kHz s16le, and Pulse-End), which favours it.
"""

import asyncio
import importlib
import json
import sys
from dataclasses import dataclass, field

import nats
import numpy as np
import onnxruntime  # type: ignore[import-untyped, import-not-found, unused-ignore]
from nats.aio.client import Client
from nats.aio.msg import Msg

HOP, CONTEXT, STATE = 512, 64, 128
HOP_BYTES = 2 * HOP
MOST_STREAMS, MOST_BATCH = 20_000, 64
END = json.dumps({"event": "end", "reason": "request"}).encode()


@dataclass(slots=True)
class Stream:
    name: str
    slot: int
    pending: bytearray = field(default_factory=bytearray)
    step: int = 0
    ended: bool = False


class Service:
    def __init__(self, model: str, client: Client) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        self.session = onnxruntime.InferenceSession(model, options)
        self.client = client
        self.rate = np.array(16000)
        self.states = np.zeros((2, MOST_STREAMS, STATE), np.float32)
        self.contexts = np.zeros((MOST_STREAMS, CONTEXT), np.float32)
        self.windows = np.zeros((MOST_BATCH, CONTEXT + HOP), np.float32)
        self.free = list(reversed(range(MOST_STREAMS)))
        self.streams: dict[str, Stream] = {}
        self.ready: dict[str, Stream] = {}
        self.work = asyncio.Event()

    async def receive(self, message: Msg) -> None:
        name = message.subject.removeprefix("signal.")
        stream = self.streams.get(name)
        if stream is None:
            stream = self.streams[name] = Stream(name, self.free.pop())
        stream.pending += message.data
        if message.headers and "Pulse-End" in message.headers:
            stream.ended = True
            stream.pending += bytes(-len(stream.pending) % HOP_BYTES)
        if stream.ended or len(stream.pending) >= HOP_BYTES:
            self.ready[name] = stream
            self.work.set()

    async def run(self) -> None:
        while True:
            await self.work.wait()
            self.work.clear()
            taken, self.ready = list(self.ready.values()), {}
            runnable = [stream for stream in taken if len(stream.pending) >= HOP_BYTES]
            for start in range(0, len(runnable), MOST_BATCH):
                await self.step(runnable[start : start + MOST_BATCH])
            for stream in taken:
                if len(stream.pending) >= HOP_BYTES:
                    self.ready[stream.name] = stream
                    self.work.set()
                elif stream.ended:
                    await self.close(stream)
            await asyncio.sleep(0)  # The client sends only when the loop is free.

    async def step(self, batch: list[Stream]) -> None:
        slots = [stream.slot for stream in batch]
        samples = np.frombuffer(b"".join(stream.pending[:HOP_BYTES] for stream in batch), "<i2")
        windows = self.windows[: len(batch)]
        windows[:, :CONTEXT] = self.contexts[slots]
        np.multiply(samples.reshape(-1, HOP), np.float32(1 / 32768), out=windows[:, CONTEXT:])
        feed = {"input": windows, "state": self.states[:, slots], "sr": self.rate}
        scores, self.states[:, slots] = self.session.run(None, feed)
        self.contexts[slots] = windows[:, -CONTEXT:]
        data = scores.tobytes()
        for i, stream in enumerate(batch):
            del stream.pending[:HOP_BYTES]
            headers = {"Pulse-Step": str(stream.step), "Pulse-Shape": "1"}
            stream.step += 1
            subject = f"result.{stream.name}.speech"
            await self.client.publish(subject, data[4 * i : 4 * i + 4], headers=headers)

    async def close(self, stream: Stream) -> None:
        del self.streams[stream.name]
        self.ready.pop(stream.name, None)
        self.states[:, stream.slot] = self.contexts[stream.slot] = 0
        self.free.append(stream.slot)
        await self.client.publish(f"result.{stream.name}.status", END)


async def main(model: str, url: str) -> None:
    client = await nats.connect(url)
    service = Service(model, client)
    await client.subscribe("signal.*", cb=service.receive)
    await client.flush()
    print("ready", flush=True)
    await service.run()


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        run = importlib.import_module("uvloop").run
    except ImportError:
        run = asyncio.run
    run(main(sys.argv[1], sys.argv[2]))
