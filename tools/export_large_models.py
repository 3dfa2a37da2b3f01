"""Export the large models on which load time and memory are measured.

    python tools/export_large_models.py FOLDER [NAME...]

Each model gets a folder with model.onnx, a line of `flags` for pulse, input.npz, and expected.npz
(onnxruntime's result). It needs torch, transformers, onnxscript and onnxruntime, and the corpus in
PULSE_CORPUS. It downloads three models from Hugging Face and one package from PyPI.
"""

from __future__ import annotations

import argparse
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray

Array = NDArray[Any]
CALLS = 2


@dataclass
class Framing:
    """How a signal meets a model's first input. With no window, the model takes the whole signal."""

    signal: Array
    axis: int
    window: int = 0
    hop: int = 0
    carry: dict[str, str] = field(default_factory=dict)


def noise(*shape: int) -> Array:
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def corpus(*parts: str) -> Path:
    return Path(os.environ["PULSE_CORPUS"], *parts)


def export(path: Path, style: argparse.Namespace, model: Any, call: Callable[[Any], Any], x: Array, axis: int) -> None:
    """Write call(x) as ONNX. The axis is symbolic, unless it is negative or the style fixes it."""
    import torch

    class Exported(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def forward(self, x: Any) -> Any:
            return call(x)

    lengths: dict[str, Any] = {}
    if axis >= 0 and not style.fixed:
        lengths = {"dynamic_shapes": ({axis: "T"},)} if style.dynamo else {"dynamic_axes": {"x": {axis: "T"}}}
    torch.onnx.export(
        Exported().eval(),
        (torch.tensor(x),),
        path,
        input_names=["x"],
        output_names=["y"],
        dynamo=style.dynamo,
        opset_version=style.opset,
        external_data=style.dynamo,
        **lengths,
    )


def zipformer(path: Path, _: argparse.Namespace) -> Framing:
    skeleton = corpus("recognisers", "zipformer2-66m")
    model = runpy.run_path(str(skeleton / "fill.py"))["fill"](skeleton / "encoder.onnx")
    onnx.save(model, path)
    carry = {"new_" + state.name: state.name for state in model.graph.input[1:]}
    return Framing(noise(1, 45 + 32 * CALLS, 80), axis=1, window=45, hop=32, carry=carry)


def mimi_decoder(path: Path, style: argparse.Namespace) -> Framing:
    from transformers import MimiModel

    # Its mask needs an operator that the TorchScript exporter lacks.
    style = argparse.Namespace(**vars(style) | {"dynamo": True, "opset": max(style.opset, 18)})
    model = MimiModel.from_pretrained("kyutai/mimi", attn_implementation=style.attention)
    codes = np.random.default_rng(0).integers(0, model.config.codebook_size, (1, 8, 20))
    export(path, style, model, lambda x: model.decode(x, return_dict=False)[0], codes, axis=2)
    return Framing(codes, axis=2, window=20 if style.fixed else 0)


def basic_pitch(path: Path, _: argparse.Namespace) -> Framing:
    with tempfile.TemporaryDirectory() as folder:
        download = ["download", "--quiet", "--no-deps", "--only-binary", ":all:", "--dest", folder]
        subprocess.run([sys.executable, "-m", "pip", *download, "basic-pitch==0.4.0"], check=True)
        with zipfile.ZipFile(next(Path(folder).glob("*.whl"))) as wheel:
            path.write_bytes(wheel.read("basic_pitch/saved_models/icassp_2022/nmp.onnx"))
    return Framing(0.1 * noise(1, 43844 * CALLS, 1), axis=1, window=43844)


def whisper_encoder(path: Path, style: argparse.Namespace) -> Framing:
    from transformers import WhisperModel

    model = WhisperModel.from_pretrained("openai/whisper-tiny", attn_implementation=style.attention).encoder
    export(path, style, model, lambda x: model(x).last_hidden_state, noise(1, 80, 3000), axis=-1)
    return Framing(0.5 * noise(1, 80, 3000 * CALLS), axis=2, window=3000)


def wav2vec2(path: Path, style: argparse.Namespace) -> Framing:
    from transformers import Wav2Vec2ForCTC

    model = Wav2Vec2ForCTC.from_pretrained("facebook/wav2vec2-base-960h", attn_implementation=style.attention)
    export(path, style, model, lambda x: model(x).logits, noise(1, 48000), axis=1)
    return Framing(noise(1, 48000 * CALLS), axis=1, window=48000)


def long_window_attention(path: Path, _: argparse.Namespace) -> Framing:
    shutil.copyfile(corpus("files", "long_window_attention.onnx"), path)
    return Framing(noise(1, 6, 1500 * CALLS, 64), axis=2, window=1500)


MODELS = {
    "long-window-attention": long_window_attention,
    "basic-pitch": basic_pitch,
    "zipformer2-66m": zipformer,
    "whisper-tiny-encoder": whisper_encoder,
    "wav2vec2-base": wav2vec2,
    "mimi-decoder": mimi_decoder,
}


def initial_state(port: Any) -> Array:
    shape = [size if isinstance(size, int) else 1 for size in port.shape]
    return np.zeros(shape, np.int64 if port.type == "tensor(int64)" else np.float32)


def expected(session: Any, framing: Framing) -> dict[str, Array]:
    """Run the model on the whole signal, or call by call with the results stacked in front."""
    lead, *states = session.get_inputs()
    names = [port.name for port in session.get_outputs()]
    if not framing.window:
        return dict(zip(names, session.run(None, {lead.name: framing.signal})))
    feed = {port.name: initial_state(port) for port in states}
    calls = []
    for start in range(0, framing.signal.shape[framing.axis] - framing.window + 1, framing.hop or framing.window):
        feed[lead.name] = framing.signal.take(range(start, start + framing.window), framing.axis)
        results = dict(zip(names, session.run(None, feed)))
        feed = {state: results.pop(output) for output, state in framing.carry.items()}
        calls.append(results)
    return {name: np.stack([call[name] for call in calls]) for name in calls[0]}


def write_case(folder: Path, framing: Framing) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    lead = session.get_inputs()[0].name
    flags = [f"--axis {lead}={framing.axis}"]
    if framing.window:
        flags.append(f"--window {framing.window} --hop {framing.hop or framing.window}")
    flags += [f"--carry {output}={state}" for output, state in framing.carry.items()]
    inputs: dict[str, Any] = {lead: framing.signal}
    results: dict[str, Any] = expected(session, framing)
    np.savez(folder / "input.npz", **inputs)
    np.savez(folder / "expected.npz", **results)
    (folder / "flags").write_text(" ".join(flags) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(MODELS)}; the default is all")
    parser.add_argument("--dynamo", action="store_true", help="use the dynamo exporter, with external data")
    parser.add_argument("--opset", type=int, default=17)
    parser.add_argument("--attention", choices=["eager", "sdpa"], default="sdpa")
    parser.add_argument("--fixed", action="store_true", help="give the time axis a fixed length")
    style = parser.parse_args()
    for name in style.names or MODELS:
        folder = style.folder / name
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "model.onnx.data").unlink(missing_ok=True)
        write_case(folder, MODELS[name](folder / "model.onnx", style))
        print(name, flush=True)


if __name__ == "__main__":
    main()
