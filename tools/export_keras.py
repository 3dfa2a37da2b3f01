"""Export Keras 3 layers and tf.signal's functions to ONNX, for TestKeras in ops/onnx.

    python tools/export_keras.py FOLDER
    PULSE_KERAS=FOLDER go test ./ops/onnx -run Keras

Each model is written by Keras's own export and by tf2onnx, with a free or fixed batch and length. The
folders are laid out as those of export_zoo.py. It needs tensorflow, tf2onnx and onnxruntime.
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
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnxruntime
import tensorflow as tf
import tf2onnx
from keras import layers
from numpy.typing import NDArray

Array = NDArray[np.float32]

WINDOW, HOP = 12, 5
LONG = 60
LENGTHS = (1, 2, 3, 4, 7, 12, 24, 61, 62, 63)
# The exporter, the batch and the length. A fixed length makes a window model.
FORMS: dict[str, tuple[str, int | None, int | None]] = {
    "keras": ("keras", None, None),
    "keras_fixed": ("keras", 1, WINDOW),
    "tf2onnx": ("tf2onnx", 1, None),
    "tf2onnx_fixed": ("tf2onnx", None, WINDOW),
}


@dataclass
class Case:
    """A model, as a function from its input to its outputs."""

    build: Callable[[Any], Any]
    row: tuple[int, ...] = (3,)
    # With a free length, this matches the node at which the model must be refused.
    refused: str = ""
    # Look-ahead that the graph's structure needs, and that no measurement of values shows.
    slack: int = 0


def chain(*makers: Callable[[], Any]) -> Callable[[Any], Any]:
    def build(x: Any) -> Any:
        for make in makers:
            x = make()(x)
        return x

    return build


def layer(kind: Any, *args: Any, **options: Any) -> Callable[[Any], Any]:
    return lambda x: kind(*args, **options)(x)


def after_mask(build: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: build(layers.Masking()(x))


def temporal_blocks(x: Any) -> Any:
    for rate in (1, 2, 4):
        y = layers.Conv1D(3, 2, padding="causal", dilation_rate=rate)(x)
        x = x + layers.ReLU()(layers.BatchNormalization()(y))
    return x


def seeded_by_first_step(x: Any) -> Any:
    return layers.GRU(4, return_sequences=True)(x, initial_state=layers.Dense(4)(x[:, 0]))


def function_layer(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    class Function(layers.Layer):  # type: ignore[misc]
        def call(self, x: Any) -> Any:
            return function(x)

    return lambda x: Function()(x)


def magnitudes(x: Any, size: int, hop: int) -> Any:
    """tf2onnx converts a transform of a free length only if it has no batch."""
    return tf.abs(tf.signal.stft(x[0], size, hop, 8))[None]


def grouped(x: Any) -> Any:
    """Keras compiles a Conv1D with groups into a call that neither exporter converts."""
    return tf.nn.conv1d(x, np.linspace(-1, 1, 24, dtype=np.float32).reshape(3, 2, 4), 1, "SAME")


def own_loop(x: Any) -> Any:
    """A loop that slices the signal by its counter, and a table at an offset that the signal decides."""
    table, length = tf.constant(np.linspace(-1, 1, 8, dtype=np.float32)[None]), tf.shape(x)[1]

    def body(t: Any, offset: Any, h: Any, steps: Any) -> tuple[Any, ...]:
        h = tf.tanh(x[:, t] + 0.5 * h + table[:, offset : offset + 3])
        return t + 1, (offset + tf.cast(h[0, 0] > 0, tf.int32)) % 5, h, steps.write(t, h)

    initial = (0, 0, tf.zeros_like(x[:, 0]), tf.TensorArray(tf.float32, length))
    shapes: list[Any] = [[], [], [None, 3], None]
    invariants = tuple(map(tf.TensorShape, shapes))
    return tf.transpose(tf.while_loop(lambda t, *_: t < length, body, initial, invariants)[3].stack(), (1, 0, 2))


def log_mel(x: Any) -> Any:
    weights = tf.signal.linear_to_mel_weight_matrix(3, 5, 8000, 100.0, 3800.0)
    return tf.math.log(tf.tensordot(magnitudes(x, 8, 4), weights, 1) + 0.1)


def cases() -> dict[str, Case]:
    every = {"return_sequences": True}
    image = (5, 2)
    all_cases = {
        "conv_valid": Case(layer(layers.Conv1D, 4, 3)),
        "conv_causal": Case(layer(layers.Conv1D, 4, 3, padding="causal", activation="relu")),
        "conv_same": Case(layer(layers.Conv1D, 4, 4, padding="same")),
        "conv_strided": Case(layer(layers.Conv1D, 4, 3, strides=2)),
        "conv_strided_causal": Case(layer(layers.Conv1D, 4, 4, strides=3, padding="causal")),
        "conv_strided_same": Case(layer(layers.Conv1D, 4, 3, strides=2, padding="same"), refused="Conv"),
        "conv_dilated": Case(layer(layers.Conv1D, 4, 3, dilation_rate=3)),
        "conv_dilated_causal": Case(layer(layers.Conv1D, 4, 3, dilation_rate=4, padding="causal")),
        "conv_dilated_same": Case(layer(layers.Conv1D, 4, 2, dilation_rate=3, padding="same")),
        "conv_grouped": Case(function_layer(grouped), (4,)),
        "conv_blocks": Case(temporal_blocks),
        "separable": Case(layer(layers.SeparableConv1D, 4, 3, padding="same")),
        "separable_dilated": Case(layer(layers.SeparableConv1D, 4, 3, dilation_rate=2, padding="same")),
        "depthwise": Case(layer(layers.DepthwiseConv1D, 3, depth_multiplier=2, strides=2)),
        "depthwise_dilated": Case(layer(layers.DepthwiseConv1D, 3, dilation_rate=2)),
        "transposed": Case(layer(layers.Conv1DTranspose, 2, 4, strides=2)),
        "transposed_same": Case(layer(layers.Conv1DTranspose, 2, 5, strides=3, padding="same")),
        "transposed_dilated": Case(layer(layers.Conv1DTranspose, 2, 3, dilation_rate=2, padding="same")),
        "conv2d_same": Case(layer(layers.Conv2D, 3, 3, strides=(1, 2), padding="same"), image),
        "conv2d_dilated": Case(layer(layers.Conv2D, 3, 3, dilation_rate=2, padding="same"), image),
        "conv2d_dilated_in_time": Case(layer(layers.Conv2D, 3, (2, 3), dilation_rate=(3, 1)), image),
        "separable2d": Case(layer(layers.SeparableConv2D, 3, 3, dilation_rate=(2, 2), padding="same"), image),
        "depthwise2d": Case(layer(layers.DepthwiseConv2D, 3, padding="same"), image),
        "transposed2d": Case(layer(layers.Conv2DTranspose, 2, 3, strides=2, padding="same"), image),
        "max_pool": Case(layer(layers.MaxPooling1D, 2)),
        "max_pool_same": Case(layer(layers.MaxPooling1D, 2, padding="same")),
        "average_pool": Case(layer(layers.AveragePooling1D, 3, strides=1, padding="same")),
        "pool2d": Case(chain(layers.MaxPooling2D, lambda: layers.AveragePooling2D(2, padding="same")), image),
        "upsampling": Case(layer(layers.UpSampling1D, 3)),
        "upsampling2d": Case(layer(layers.UpSampling2D, 2), image),
        "upsampling2d_bilinear": Case(layer(layers.UpSampling2D, 2, interpolation="bilinear"), image),
        "cropping": Case(chain(lambda: layers.ZeroPadding1D((3, 1)), lambda: layers.Cropping1D((1, 2))), slack=2),
        "cropping2d": Case(chain(lambda: layers.ZeroPadding2D(2), lambda: layers.Cropping2D(1)), image, slack=1),
        "norms": Case(chain(layers.BatchNormalization, layers.LayerNormalization, layers.UnitNormalization)),
        "rms_norm": Case(layer(layers.RMSNormalization)),
        "group_norm": Case(layer(layers.GroupNormalization, 2), (4,), refused="Reduce|Pool|Reshape"),
        "distributed_dense": Case(lambda x: layers.TimeDistributed(layers.Dense(4))(x)),
        "distributed_conv": Case(lambda x: layers.TimeDistributed(layers.Conv1D(3, 2))(x), image),
        "distributed_gru": Case(lambda x: layers.TimeDistributed(layers.GRU(3))(x), image),
        "conv_lstm": Case(layer(layers.ConvLSTM1D, 2, 3, padding="same", **every), image),
        "conv_lstm2d": Case(layer(layers.ConvLSTM2D, 2, 2), (3, 3, 1)),
        "gru_reset_before": Case(layer(layers.GRU, 4, reset_after=False, **every)),
        "gru_hard": Case(layer(layers.GRU, 4, activation="relu", recurrent_activation="hard_sigmoid", **every)),
        "gru_seeded": Case(seeded_by_first_step),
        "gru_backward": Case(layer(layers.GRU, 4, go_backwards=True, **every), refused="Slice|Reverse|Loop|GRU"),
        "stacked": Case(
            chain(lambda: layers.LSTM(4, **every), lambda: layers.GRU(3, **every), lambda: layers.Dense(2))
        ),
        "stacked_cells": Case(lambda x: layers.RNN([layers.LSTMCell(4), layers.GRUCell(3)], **every)(x)),
        "conv_then_gru": Case(chain(lambda: layers.Conv1D(4, 3, strides=2), lambda: layers.GRU(3, **every))),
        "bidirectional": Case(lambda x: layers.Bidirectional(layers.LSTM(3, **every))(x), refused="Slice|Reverse|LSTM"),
        "bidirectional_last": Case(lambda x: layers.Bidirectional(layers.GRU(3))(x), refused="Slice|Reverse|GRU"),
        "own_loop": Case(function_layer(own_loop)),
        "frame": Case(function_layer(lambda x: tf.signal.frame(x, 6, 4)), ()),
        "frame_padded": Case(function_layer(lambda x: tf.signal.frame(x, 5, 2, pad_end=True)), ()),
        "overlap_add": Case(function_layer(lambda x: tf.signal.overlap_and_add(x, 2)), (6,)),
        "pool_dilated": Case(function_layer(lambda x: tf.nn.pool(x, [3], "MAX", padding="VALID", dilations=[2]))),
        "stft": Case(function_layer(lambda x: magnitudes(x, 6, 3)), ()),
        "log_mel": Case(function_layer(log_mel), ()),
        "spectrogram": Case(lambda x: layers.STFTSpectrogram(frame_length=8, frame_step=4)(x), (1,)),
    }
    for name, kind in {"rnn": layers.SimpleRNN, "gru": layers.GRU, "lstm": layers.LSTM}.items():
        all_cases[name] = Case(layer(kind, 4, **every))
        all_cases[name + "_last"] = Case(layer(kind, 4))
        all_cases[name + "_states"] = Case(layer(kind, 4, return_state=True, **every))
        all_cases[name + "_masked"] = Case(after_mask(layer(kind, 4, **every)))
    all_cases["lstm_masked_last"] = Case(after_mask(layer(layers.LSTM, 4)))
    return all_cases


def draw(case: Case, length: int, seed: int = 0) -> Array:
    """A random input, of which shorter ones are prefixes. Some steps are zero, for a mask to hide."""
    x = np.random.default_rng(seed).standard_normal((1, length, *case.row)).astype(np.float32)
    if seed == 0:
        x[:, 2::5] = 0
    return x


def export(case: Case, form: str, path: Path) -> keras.Model:
    exporter, batch, length = FORMS[form]
    x = keras.Input((length, *case.row), batch_size=batch, name="x")
    model = keras.Model(x, case.build(x))
    # Biases start at zero and scales at one, where a mistake in either would not show.
    model.set_weights([w + np.random.uniform(0, 0.2, w.shape) for w in model.get_weights()])
    model(draw(case, length or LONG))
    if exporter == "keras":
        model.export(str(path), format="onnx", verbose=False)
    else:
        signature = [tf.TensorSpec(x.shape, name="x")]
        tf2onnx.convert.from_function(tf.function(lambda x: model(x)), signature, output_path=str(path))
    return model


class Reference:
    """An exported model under onnxruntime."""

    def __init__(self, case: Case, model: keras.Model, folder: Path) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        self.session = onnxruntime.InferenceSession(folder / "model.onnx", options)
        self.input = self.session.get_inputs()[0].name
        self.case, self.model, self.folder = case, model, folder

    def run(self, x: Array) -> dict[str, Any]:
        names = [output.name for output in self.session.get_outputs()]
        return dict(zip(names, self.session.run(None, {self.input: x}), strict=True))

    def checked(self, x: Array) -> dict[str, Any]:
        """The results, unless the export has lost what Keras does."""
        wanted, outputs = keras.tree.flatten(self.model(x)), self.run(x)
        for got, want in zip(outputs.values(), wanted, strict=True):
            np.testing.assert_allclose(got, np.asarray(want), atol=1e-3, rtol=1e-3, strict=True)
        return outputs

    def save(self, suffix: str, x: Array, outputs: dict[str, Any]) -> None:
        given: dict[str, Any] = {self.input: x}
        np.savez(self.folder / f"input{suffix}.npz", **given)
        np.savez(self.folder / f"expected{suffix}.npz", **outputs)

    def lookahead(self) -> dict[str, int]:
        """The most steps at the end of each output that more input can still change."""
        most = dict[str, int]()
        for stop in range(24, 36):
            start, other = draw(self.case, stop, 1), draw(self.case, LONG, 2) * 3
            other[:, :stop] = start
            whole, future = self.run(draw(self.case, LONG, 1)), self.run(other)
            for name, part in self.run(start).items():
                if part.shape != whole[name].shape:
                    steps = part.shape[1]
                    changed = (np.abs(part - whole[name][:, :steps]) > 1e-4) | (future[name] != whole[name])[:, :steps]
                    owed = np.maximum.accumulate(changed.reshape(steps, -1).any(1)).sum()
                    most[name] = max(most.get(name, 0), int(owed))
        return most

    def record_sequence(self, lengths: list[int]) -> dict[str, Any]:
        self.save("", draw(self.case, LONG), self.checked(draw(self.case, LONG)))
        if self.case.refused:
            return {"refused": self.case.refused}
        for length in lengths:
            # Many models cannot take every length.
            with contextlib.suppress(Exception):
                outputs = self.checked(draw(self.case, length))
                if all(y.size for y in outputs.values()):
                    self.save(f"_{length}", draw(self.case, length), outputs)
        return {"lookahead": self.lookahead(), "slack": self.case.slack}

    def record_windows(self) -> dict[str, Any]:
        x = draw(self.case, WINDOW + 4 * HOP)
        results = [self.checked(x[:, at : at + WINDOW]) for at in range(0, 4 * HOP + 1, HOP)]
        self.save("", x, {name: np.stack([result[name] for result in results]) for name in results[0]})
        return {"options": {"window": WINDOW, "hop": HOP}}


def produce(name: str, case: Case, form: str, lengths: list[int], folder: Path) -> None:
    keras.utils.set_random_seed(zlib.crc32(name.encode()))
    folder.mkdir(parents=True, exist_ok=True)
    reference = Reference(case, export(case, form, folder / "model.onnx"), folder)
    facts = reference.record_windows() if FORMS[form][2] else reference.record_sequence(lengths)
    (folder / "case.json").write_text(json.dumps(facts) + "\n")


def main() -> None:
    all_cases = cases()
    parser = argparse.ArgumentParser(description="Export Keras layers to ONNX, with onnxruntime's results.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=all_cases, default=all_cases, metavar="MODEL")
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("--lengths", nargs="*", type=int, default=LENGTHS, help=f"besides {LONG}")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    for form in args.forms:
        for name in args.only:
            folder = args.folder / f"{name}.{form}"
            try:
                with contextlib.redirect_stderr(io.StringIO()):
                    produce(name, all_cases[name], form, args.lengths, folder)
                print("exported", folder.name, flush=True)
            except Exception as error:  # noqa: BLE001 - The exporters cannot write every model.
                shutil.rmtree(folder, ignore_errors=True)
                print("left out", folder.name, " ".join(str(error).split())[:200], flush=True)


if __name__ == "__main__":
    main()
