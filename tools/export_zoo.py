"""Export the models of tools/zoo with both PyTorch exporters, for TestZoo in ops/onnx.

    python tools/export_zoo.py FOLDER
    PULSE_ZOO=FOLDER go test ./ops/onnx -run Zoo

Each model gets model.onnx, input.npz and expected.npz (onnxruntime's result), more such pairs at
other lengths, and case.json with the measured look-ahead. It needs torch, onnxscript and onnxruntime.
"""

from __future__ import annotations

import argparse
import contextlib
import io
import json
import logging
import shutil
import warnings
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from numpy.typing import NDArray
from zoo import CASES, Case, Model, attention, blocks, edits, positions, rates, recurrent, systems

FAMILIES = (attention, blocks, edits, positions, rates, recurrent, systems)  # Importing them fills CASES.
OPSETS = {"torchscript": 17, "dynamo": 20}
SHORT_LENGTHS = (1, 2, 3, 5, 8, 17, 40)

Array = NDArray[Any]


def size_of(size: int | str, length: int) -> int:
    if isinstance(size, int):
        return size
    return 1 if size == "B" else length * int(size.rstrip("*T") or 1)


def draw(case: Case, length: int, seed: int = 0) -> list[Array]:
    """Random inputs. With one seed, shorter ones are prefixes of longer ones."""
    inputs = []
    for i, shape in enumerate(case.inputs.values()):
        random, sizes = np.random.default_rng([seed, i]), [size_of(s, length) for s in shape]
        axis = next((at for at, s in enumerate(shape) if str(s).endswith("T")), 0)
        sizes.insert(0, sizes.pop(axis))
        x: Array = random.standard_normal(sizes).astype(np.float32)
        if case.tokens:
            x = (np.abs(x) * 1000).astype(np.int64) % case.tokens
        inputs.append(np.ascontiguousarray(np.moveaxis(x, 0, axis)))
    return inputs


def run_torch(model: Model, inputs: list[Array]) -> list[Array]:
    results = model(*map(torch.tensor, inputs))
    return [y.detach().numpy() for y in (results if isinstance(results, tuple) else [results])]


def export(case: Case, model: Model, exporter: str, opset: int, path: Path) -> None:
    example = draw(case, case.length - 13)
    axes = [{i: s for i, s in enumerate(shape) if isinstance(s, str)} for shape in case.inputs.values()]
    options: dict[str, Any] = {"dynamic_axes": dict(zip(case.inputs, axes, strict=True))}
    if exporter == "dynamo":
        steps: Any = torch.export.Dim("T")
        related = any("*" in s for named in axes for s in named.values())
        shapes = [{i: size_of(s, 1) * steps if related else s for i, s in named.items() if s != "B"} for named in axes]
        options = {"dynamic_shapes": (tuple(shapes),), "external_data": False, "verbose": False}
    torch.onnx.export(
        model,
        tuple(map(torch.tensor, example)),
        str(path),
        dynamo=exporter == "dynamo",
        opset_version=opset,
        input_names=list(case.inputs),
        output_names=[f"y{i}" for i in range(len(run_torch(model, example)))],
        **options,
    )


class Reference:
    """An exported model under onnxruntime."""

    def __init__(self, case: Case, folder: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self.session = onnxruntime.InferenceSession(folder / "model.onnx", options)
        self.case, self.folder = case, folder

    def run(self, inputs: list[Array]) -> list[Array]:
        return list(self.session.run(None, dict(zip(self.case.inputs, inputs, strict=True))))

    def save(self, suffix: str, inputs: list[Array], outputs: list[Array]) -> None:
        given: dict[str, Any] = dict(zip(self.case.inputs, inputs, strict=False))
        wanted: dict[str, Any] = {f"y{i}": y for i, y in enumerate(outputs)}
        np.savez(self.folder / f"input{suffix}.npz", **given)
        np.savez(self.folder / f"expected{suffix}.npz", **wanted)

    def record(self, model: Model, length: int, suffix: str) -> None:
        """Save one length, unless the export has lost what PyTorch does at it."""
        inputs = draw(self.case, length)
        # PyTorch goes first, since it rejects lengths at which onnxruntime crashes.
        wanted, outputs = run_torch(model, inputs), self.run(inputs)
        for got, want in zip(outputs, wanted, strict=True):
            np.testing.assert_allclose(got, want, atol=1e-3, rtol=1e-3, strict=True)
        self.save(suffix, inputs, outputs)

    def lookahead(self) -> dict[str, int]:
        """The most steps at the end of each output that more input can still change."""
        case, most = self.case, dict[str, int]()
        signal = draw(case, case.length)
        whole = self.run(signal)
        for stop in range(case.length // 2, case.length // 2 + case.period):
            start = draw(case, stop)
            # At one length results repeat bit for bit, so even a faint effect of the future shows.
            futures = []
            for seed in range(1, 6):
                other = [x if case.tokens else 3 * x for x in draw(case, case.length, seed)]
                for x, prefix in zip(other, start, strict=True):
                    x[tuple(map(slice, prefix.shape))] = prefix
                futures.append(self.run(other))
            for i, part in enumerate(self.run(start)):
                for axis in np.flatnonzero(np.not_equal(part.shape, whole[i].shape)):
                    shared = tuple(map(slice, part.shape))
                    changed = np.abs(part - whole[i][shared]) > 1e-4
                    for future in futures:
                        changed |= (future[i] != whole[i])[shared]
                    steps = np.moveaxis(changed, axis, 0).reshape(part.shape[axis], -1).any(1)
                    most[f"y{i}"] = max(most.get(f"y{i}", 0), int(np.maximum.accumulate(steps).sum()))
        return most

    def record_sequence(self, model: Model) -> dict[str, Any]:
        self.record(model, self.case.length, "")
        for length in (*SHORT_LENGTHS, self.case.length + 1, self.case.length + 102):
            # Many models cannot take every length.
            with contextlib.suppress(Exception):
                if length >= self.case.shortest:
                    self.record(model, length, f"_{length}")
        if self.case.refused:
            return {"refused": self.case.refused}
        return {"lookahead": self.lookahead(), "slack": self.case.slack}

    def record_steps(self) -> dict[str, Any]:
        frames = [draw(self.case, 0, seed)[0] for seed in range(40)]
        state, steps = [np.zeros_like(x) for x in draw(self.case, 0)[1:]], []
        for frame in frames:
            y, *state = self.run([frame, *state])
            steps.append(y)
        self.save("", [np.stack(frames)], [np.stack(steps)])
        return {"options": {"carry": {f"y{i}": name for i, name in self.case.carry.items()}}}

    def record_windows(self, size: int, hop: int) -> dict[str, Any]:
        axis = self.case.inputs["x"].index(size)
        signal = np.concatenate([draw(self.case, 0, seed)[0] for seed in range(6)], axis)
        starts = range(0, 5 * size + 1, hop)
        results = [self.run([signal.take(range(at, at + size), axis)])[0] for at in starts]
        self.save("", [signal], [np.stack(results)])
        return {"options": {"window": size, "hop": hop}}


def produce(name: str, exporter: str, opset: int, folder: Path) -> None:
    case = CASES[name]
    torch.manual_seed(zlib.crc32(name.encode()))
    model = Model(case.build()).eval()
    folder.mkdir(parents=True, exist_ok=True)
    export(case, model, exporter, opset, folder / "model.onnx")
    if exporter == "dynamo" and any(node.op_type == "NonZero" for node in onnx.load(folder / "model.onnx").graph.node):
        raise ValueError("this PyTorch assigns under a mask by NonZero, which Pulsed refuses; 2.16 does not")
    reference = Reference(case, folder)
    if case.carry:
        facts = reference.record_steps()
    elif case.window:
        facts = reference.record_windows(*case.window)
    else:
        facts = reference.record_sequence(model)
    (folder / "case.json").write_text(json.dumps(facts) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description="Export the test models of tools/zoo.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES, metavar="MODEL")
    parser.add_argument("--exporters", nargs="+", choices=OPSETS, default=OPSETS)
    parser.add_argument("--opset", type=int, help="in place of each exporter's usual one")
    args = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    for exporter in args.exporters:
        for name in args.only:
            opset = args.opset or OPSETS[exporter]
            folder = args.folder / f"{name}.{exporter}{opset}"
            try:
                with contextlib.redirect_stderr(io.StringIO()):
                    produce(name, exporter, opset, folder)
                print("exported", folder.name, flush=True)
            except Exception as error:  # noqa: BLE001 - Neither exporter can write every model.
                shutil.rmtree(folder, ignore_errors=True)
                cause = " ".join(str(error.__cause__ or error).split())
                print("left out", folder.name, cause[:200], flush=True)


if __name__ == "__main__":
    main()
