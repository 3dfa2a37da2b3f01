"""Export loops along time as PyTorch writes them, for TestPyTorchLoops in ops/onnx.

    python tools/export_loops.py ops/onnx/testdata/loops

The folders are laid out as those of export_zoo.py. It needs torch, onnxscript and onnxruntime.
"""

import json
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor, nn
from torch._higher_order_ops import scan
from torch.jit._script import script


class Cell(nn.Module):
    """Each model takes [1, T, 3]."""

    def __init__(self) -> None:
        super().__init__()
        self.inner, self.outer = nn.Linear(3, 3), nn.Linear(3, 3)

    def step(self, x: Tensor, h: Tensor) -> Tensor:
        return torch.tanh(self.outer(x) + self.inner(h))


class Appended(Cell):
    def forward(self, x: Tensor) -> Tensor:
        steps = [x[:, 0]]
        for t in range(1, x.size(1)):
            steps.append(self.step(x[:, t], steps[-1]))
        return torch.stack(steps, 1)


class Assigned(Cell):
    def forward(self, x: Tensor) -> Tensor:
        y = torch.zeros_like(x)
        y[:, 0] = x[:, 0]
        for t in range(1, x.size(1)):
            y[:, t] = self.step(x[:, t], y[:, t - 1])
        return y


class Gated(Cell):
    def forward(self, x: Tensor) -> Tensor:
        h, t = x[:, :1], 1
        y = h
        while t < x.size(1):
            row = x[:, t : t + 1]
            h = self.step(row, h) + torch.log(row.sum()) if row.sum() > 0 else 0.9 * h
            y, t = torch.cat([y, h], 1), t + 1
        return y


class Packed(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layer = nn.GRU(3, 2, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        lengths = torch.ones(x.size(0), dtype=torch.long) * x.size(1)
        packed = nn.utils.rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        return nn.utils.rnn.pad_packed_sequence(self.layer(packed)[0], batch_first=True)[0]


class Scanned(Cell):
    def forward(self, x: Tensor) -> Tensor:
        def combine(h: Tensor, row: Tensor) -> tuple[Tensor, Tensor]:
            h = self.step(row, h)
            return h, h.clone()

        steps: Tensor = scan(combine, torch.zeros(1, 3), x.transpose(0, 1))[1]
        return steps.transpose(0, 1)


class While(Cell):
    def forward(self, x: Tensor) -> Tensor:
        def body(t: Tensor, h: Tensor, y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            h = self.step(x.index_select(1, t.reshape(1))[:, 0], h)
            return t + 1, h, y.index_copy(1, t.reshape(1), h[:, None])

        initial = (torch.tensor(0), torch.zeros(1, 3), torch.zeros(1, x.size(1), 3))
        filled: Tensor = torch.while_loop(lambda t, *_: t < x.size(1), body, initial)[2]
        return filled


def forget_sources(graph: onnx.GraphProto) -> None:
    """Drop the stack traces, which name the files of the machine that exported the model."""
    for node in graph.node:
        node.ClearField("doc_string")
        node.ClearField("metadata_props")
        for attribute in node.attribute:
            if attribute.HasField("g"):
                forget_sources(attribute.g)


def produce(model: nn.Module, exporter: str, folder: Path) -> None:
    options: dict[str, Any] = {"dynamo": False, "opset_version": 17, "dynamic_axes": {"x": {1: "T"}}}
    if exporter == "dynamo":
        options = {"dynamo": True, "dynamic_shapes": ({1: "T"},), "external_data": False, "verbose": False}
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "model.onnx"
    exported: Any = script(model) if exporter == "script" else model
    torch.onnx.export(exported, (torch.randn(1, 9, 3),), path, input_names=["x"], output_names=["y"], **options)
    saved = onnx.load(path)
    forget_sources(saved.graph)
    onnx.save(saved, path)
    session = onnxruntime.InferenceSession(path)
    for suffix, length in {"": 30, "_1": 1}.items():
        x = torch.randn(1, length, 3).numpy()
        np.savez(folder / f"input{suffix}.npz", x=x)
        np.savez(folder / f"expected{suffix}.npz", y=session.run(None, {"x": x})[0])
    (folder / "case.json").write_text(json.dumps({"lookahead": {"y": 0}}) + "\n")


def main() -> None:
    warnings.simplefilter("ignore")
    torch.manual_seed(1)
    families: dict[str, list[Any]] = {
        "script": [Appended, Assigned, Gated],
        "trace": [Packed],
        "dynamo": [Scanned, While],
    }
    for exporter, kinds in families.items():
        for kind in kinds:
            with torch.no_grad():
                produce(kind().eval(), exporter, Path(sys.argv[1]) / f"{kind.__name__.lower()}.{exporter}")


if __name__ == "__main__":
    main()
