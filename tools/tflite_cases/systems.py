"""Small models in the shapes of well-known published ones, and TensorFlow's own functions."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from . import FORMS, HYBRID, case

FLOAT = ("float",)


def traced(function: Callable[..., Any], **shapes: tuple[int | None, ...]) -> Any:
    return tf.function(function).get_concrete_function(
        *(tf.TensorSpec(shape, name=name) for name, shape in shapes.items())
    )


def weights(*shape: int) -> Any:
    return tf.constant(np.random.normal(0, 0.4, shape), tf.float32)


@case(400, forms=HYBRID)
def yamnet(steps: int | None) -> Any:
    """A waveform is padded to whole patches of a log mel spectrogram, and each patch is classified."""
    first, depthwise, pointwise, dense = weights(3, 3, 1, 4), weights(3, 3, 4, 1), weights(1, 1, 4, 32), weights(32, 40)
    mel = tf.constant(tf.signal.linear_to_mel_weight_matrix(8, 33, 16000, 125, 7500).numpy())

    def run(waveform: Any) -> dict[str, Any]:
        least, hop = 7 * 20 + 50, 4 * 20
        samples = tf.shape(waveform)[0]
        beyond = tf.maximum(samples, least) - least
        hops = tf.cast(tf.math.ceil(tf.cast(beyond, tf.float32) / hop), tf.int32)
        padded = tf.pad(waveform, [[0, tf.maximum(0, least - samples) + hop * hops - beyond]])
        spectrogram = tf.math.log(tf.abs(tf.signal.stft(padded, 50, 20, 64)) @ mel + 0.001)
        x = tf.nn.relu(tf.nn.conv2d(tf.expand_dims(tf.signal.frame(spectrogram, 8, 4, axis=0), 3), first, 2, "SAME"))
        x = tf.nn.relu(tf.nn.conv2d(tf.nn.depthwise_conv2d(x, depthwise, [1] * 4, "SAME"), pointwise, 1, "SAME"))
        return {"scores": tf.sigmoid(tf.reduce_mean(x, [1, 2]) @ dense), "spectrogram": spectrogram}

    return traced(run, waveform=(steps,))


@case(320, forms=FLOAT)
def spectra(steps: int | None) -> Any:
    def run(audio: Any) -> dict[str, Any]:
        spectrum = tf.signal.stft(audio, 32, 16)
        power = tf.math.real(spectrum) ** 2 + tf.math.imag(spectrum) ** 2
        return {
            "power": power,
            "planar": tf.abs(tf.signal.rfft2d(tf.reshape(audio[:, :64], (1, 4, 16)))),
            "overlapped": tf.signal.overlap_and_add(tf.signal.frame(audio, 32, 8), 8),
            "padded": tf.signal.frame(audio, 24, 16, pad_end=True),
        }

    return traced(run, audio=(1, steps))


@case(49, streams=False)
def micro_speech(steps: int | None) -> Any:
    stack = [
        layers.Reshape((49, 10, 1)),
        layers.DepthwiseConv2D((10, 8), 2, "same", 4, activation="relu"),
        layers.Flatten(),
    ]
    return keras.Sequential([keras.Input((490,), name="features"), *stack, layers.Dense(4, activation="softmax")])


@case(20, streams=False, forms=(*FORMS, "hybrid"))
def wake_word(steps: int | None) -> Any:
    """Like openWakeWord's embedding and classifier: no padding along time, so that windows share their work."""
    x = features = keras.Input((steps, 8, 1), name="features")
    for _ in range(2):
        x = layers.Conv2D(6, (1, 3), padding="same")(x)
        x = keras.ops.maximum(layers.LeakyReLU(0.2)(layers.Conv2D(6, (3, 1))(x)), -0.4)
        x = layers.MaxPooling2D()(x)
    x = layers.ReLU()(layers.LayerNormalization()(layers.Dense(32)(layers.Flatten()(x))))
    return keras.Model(features, {"score": layers.Dense(1, activation="sigmoid")(x)})


@case(1, streams=False, forms=(*FORMS, "hybrid"), carry={"next_states": "states"})
def dtln(steps: int | None) -> Any:
    magnitudes, states = (
        keras.Input((1, 33), batch_size=1, name="magnitudes"),
        keras.Input((2, 16, 2), batch_size=1, name="states"),
    )
    x, kept = magnitudes, []
    for i in range(2):
        x, h, c = layers.LSTM(16, return_sequences=True, unroll=True, return_state=True)(
            x, initial_state=[states[:, i, :, 0], states[:, i, :, 1]]
        )
        kept.append(keras.ops.stack([h, c], -1))
    return keras.Model(
        [magnitudes, states],
        {"mask": layers.Dense(33, activation="sigmoid")(x), "next_states": keras.ops.stack(kept, 1)},
    )


@case(2, streams=False, carry={"next_cache": "cache"})
def external_state(steps: int | None) -> Any:
    frames, cache = (
        keras.Input((steps, 8), batch_size=1, name="frames"),
        keras.Input((4, 8), batch_size=1, name="cache"),
    )
    history = layers.Concatenate(1)([cache, frames])
    scores = layers.Dense(3)(layers.Flatten()(layers.Conv1D(32, 5, activation="relu")(history)))
    return keras.Model([frames, cache], {"scores": scores, "next_cache": history[:, -4:]})


@case(2, streams=False)
def internal_state(steps: int | None) -> Any:
    class Streaming(tf.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            self.history, self.kernel = tf.Variable(tf.fill((1, 4, 8), 0.25)), weights(5, 8, 32)

        def run(self, frames: Any) -> dict[str, Any]:
            history = tf.concat([self.history, frames], 1)
            self.history.assign(history[:, -4:])
            return {"scores": tf.nn.relu(tf.nn.conv1d(history, self.kernel, 1, "VALID"))}

    module = Streaming()
    return traced(module.run, frames=(1, steps, 8)), module


@case(6, streams=False, forms=FLOAT)
def branching(steps: int | None) -> Any:
    loud, quiet = weights(3, 2), weights(3, 2)

    def run(signal: Any) -> dict[str, Any]:
        chosen = tf.cond(tf.reduce_mean(signal) > 0, lambda: tf.tanh(signal @ loud), lambda: signal @ quiet + 1)
        _, root = tf.while_loop(
            lambda i, _: i < 4, lambda i, y: (i + 1, (y + tf.abs(signal) / y) / 2), (0, tf.ones_like(signal))
        )
        return {"chosen": chosen, "root": root}

    return traced(run, signal=(1, steps, 3))


@case(10, forms=("float", "int8"))
def functions(steps: int | None) -> Any:
    table = weights(4, 3)

    def run(x: Any) -> dict[str, Any]:
        a, b, c, d = tf.unstack(x, axis=2)
        left, right = tf.split(x, [1, 3], 2)
        place = tf.argmax(x, 2)
        return {
            "stacked": tf.stack(
                [tf.sin(a) - tf.cos(b), tf.math.squared_difference(c, d), tf.sqrt(tf.abs(a)), -tf.square(b)], 2
            ),
            "rounded": tf.stack(
                [tf.floor(a), tf.math.ceil(b), tf.round(c), tf.sign(d), a // 0.7, b % -0.6, tf.atan2(c, d)], 2
            ),
            "selected": tf.where(
                (left > 0) & ~(right <= 0.3) | tf.not_equal(tf.sign(left), tf.sign(right)), right, tf.zeros_like(right)
            ),
            "reduced": tf.stack(
                [
                    tf.reduce_sum(x, 2),
                    tf.reduce_min(x, 2),
                    tf.reduce_prod(x, 2),
                    tf.cast(tf.reduce_any(x > 1, 2), "float"),
                ],
                2,
            ),
            "mirrored": tf.pad(tf.pad(x, [[0, 0], [2, 1], [0, 0]], "REFLECT"), [[0, 0], [2, 3], [1, 2]], "SYMMETRIC"),
            "filled": tf.pad(x, [[0, 0], [1, 0], [0, 1]], constant_values=0.5),
            "moved": tf.tile(tf.reverse(tf.gather(x, [3, 0, 0], axis=2), [2]), [1, 1, 2])[:, 1:-1:2, None, ::-2],
            "looked_up": tf.gather(table, place) + tf.one_hot(tf.argmin(x, 2), 3),
            "best": tf.math.top_k(x, 2).values,
            "running": tf.cumsum(x, 1) + tf.add_n([x, x * x, tf.clip_by_value(x, -1, 1)]),
            "place": place,
        }

    return traced(run, x=(1, steps, 4))
