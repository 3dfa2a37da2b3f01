"""Stream a 16-bit WAV file to `pulse serve`, and print its results.

Usage: client.py FILE.wav [NATS_URL]        (needs nats-py)
"""

import asyncio
import json
import struct
import sys
import uuid
import wave

import nats
from nats.aio.client import Client
from nats.aio.subscription import Subscription


async def send(client: Client, subject: str, audio: wave.Wave_read) -> None:
    rate, offset = audio.getframerate(), 0
    # With the format and an offset on every message, the service notices any loss between them.
    form = f"s16le;rate={rate};channels={audio.getnchannels()}"
    while chunk := audio.readframes(max(rate // 10, 1)):
        await client.publish(subject, chunk, headers={"Pulse-Format": form, "Pulse-Offset": str(offset)})
        offset += len(chunk)
        await asyncio.sleep(0.005)  # 20 times real time: core NATS has no flow control.
    await client.publish(subject, headers={"Pulse-Offset": str(offset), "Pulse-End": "1"})


async def show(results: Subscription) -> dict[str, str]:
    """Print rows and events up to the first status, and return that."""
    while True:
        message = await results.next_msg(timeout=60)
        output, headers = message.subject.rsplit(".", 1)[1], message.headers or {}
        if "Pulse-Shape" in headers:
            values = struct.unpack(f"<{len(message.data) // 4}f", message.data)
            print(output, headers["Pulse-Step"], *(f"{value:.6g}" for value in values))
            continue
        event: dict[str, str] = json.loads(message.data)
        print(output, json.dumps(event))
        if output == "status":
            return event


async def main(path: str, url: str = "nats://127.0.0.1:4222") -> None:
    with wave.open(path, "rb") as audio:
        if audio.getsampwidth() != 2 or audio.getnframes() == 0:
            sys.exit(f"{path} has no 16-bit samples")
        async with await nats.connect(url) as client:
            stream = uuid.uuid4().hex
            results = await client.subscribe(f"result.{stream}.>")
            _, status = await asyncio.gather(send(client, f"signal.{stream}", audio), show(results))
    if status["event"] != "end" or status["reason"] != "request":
        sys.exit(f"the stream lost input: {status['reason']}")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    asyncio.run(main(*sys.argv[1:]))
