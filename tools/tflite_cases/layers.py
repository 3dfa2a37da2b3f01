"""Keras 3's layers with their default settings. Each model has an output for each of several layers."""

from collections.abc import Callable
from typing import Any

import keras
from keras import layers

from . import HYBRID, case


def branches(shape: tuple[int | None, ...], batch: int | None = 1, **chains: list[Callable[[Any], Any]]) -> Any:
    signal = keras.Input(shape, batch_size=batch, name="signal")
    outputs = {}
    for name, chain in chains.items():
        outputs[name] = signal
        for layer in chain:
            outputs[name] = layer(outputs[name])
    return keras.Model(signal, outputs)


@case(24)
def conv1d(steps: int | None) -> Any:
    return branches(
        (steps, 4),
        None,
        valid=[layers.Conv1D(5, 3, activation="relu")],
        causal=[layers.Conv1D(5, 3, padding="causal", activation="relu6")],
        same=[layers.Conv1D(3, 4, padding="same", use_bias=False)],
        strided=[layers.Conv1D(3, 4, strides=2)],
        strided_causal=[layers.Conv1D(3, 5, strides=3, padding="causal")],
        grouped=[layers.Conv1D(6, 3, groups=2, padding="causal")],
        depthwise=[layers.DepthwiseConv1D(3, depth_multiplier=2, padding="same")],
        separable=[layers.SeparableConv1D(5, 3, padding="same")],
    )


@case(24)
def dilated(steps: int | None) -> Any:
    return branches(
        (steps, 4),
        None,
        causal=[
            layers.Conv1D(4, 3, dilation_rate=2, padding="causal", activation="relu"),
            layers.Conv1D(3, 2, dilation_rate=4, padding="causal"),
        ],
        same=[layers.Conv1D(3, 3, dilation_rate=3, padding="same")],
        valid=[layers.Conv1D(3, 2, dilation_rate=5)],
        depthwise=[layers.DepthwiseConv1D(3, dilation_rate=2, padding="same")],
        separable=[layers.SeparableConv1D(3, 3, dilation_rate=2)],
    )


@case(24)
def strided_same(steps: int | None) -> Any:
    return branches(
        (steps, 4),
        None,
        conv=[layers.Conv1D(3, 3, strides=2, padding="same")],
        wide=[layers.Conv1D(3, 5, strides=2, padding="same")],
        pool=[layers.MaxPooling1D(3, 2, padding="same")],
    )


@case(12)
def conv2d(steps: int | None) -> Any:
    return branches(
        (steps, 7, 2),
        None,
        valid=[layers.Conv2D(3, (3, 2), strides=(2, 2))],
        same=[layers.Conv2D(4, 3, padding="same"), layers.BatchNormalization(), layers.ReLU()],
        causal=[layers.ZeroPadding2D(((2, 0), (1, 1))), layers.Conv2D(3, 3, strides=(1, 2))],
        dilated=[layers.Conv2D(3, (3, 2), dilation_rate=(2, 3), padding="same")],
        grouped=[layers.Conv2D(4, 2, groups=2)],
        depthwise=[layers.DepthwiseConv2D(3, depth_multiplier=2, padding="same")],
        separable=[layers.SeparableConv2D(3, 3)],
    )


@case(6)
def conv3d(steps: int | None) -> Any:
    return branches(
        (steps, 4, 4, 2),
        conv=[layers.Conv3D(2, 3, padding="same")],
        transposed=[layers.Conv3DTranspose(2, 2, strides=2)],
    )


@case(10)
def transposed(steps: int | None) -> Any:
    return branches(
        (steps, 3),
        None,
        valid=[layers.Conv1DTranspose(2, 4, strides=2)],
        same=[layers.Conv1DTranspose(2, 5, strides=3, padding="same", activation="relu")],
        short=[layers.Conv1DTranspose(2, 2, strides=3)],
        unstrided=[layers.Conv1DTranspose(2, 3, padding="same", use_bias=False)],
        planar=[layers.Reshape((-1, 3, 1)), layers.Conv2DTranspose(2, 3, strides=2, padding="same")],
    )


@case(24)
def pooling(steps: int | None) -> Any:
    return branches(
        (steps, 4),
        None,
        greatest=[layers.MaxPooling1D()],
        mean=[layers.AveragePooling1D(3, 2)],
        greatest_same=[layers.MaxPooling1D(3, 1, padding="same")],
        mean_same=[layers.AveragePooling1D(4, 1, padding="same")],
        planar=[layers.Reshape((-1, 4, 1)), layers.AveragePooling2D(2), layers.MaxPooling2D((2, 1))],
    )


@case(24, streams=False)
def global_pooling(steps: int | None) -> Any:
    return branches((steps, 4), None, mean=[layers.GlobalAveragePooling1D()], greatest=[layers.GlobalMaxPooling1D()])


@case(12)
def shaping(steps: int | None) -> Any:
    return branches(
        (steps, 4),
        None,
        upsampled=[layers.UpSampling1D(3)],
        nearest=[layers.Reshape((-1, 2, 2)), layers.UpSampling2D((2, 3))],
        bilinear=[layers.Reshape((-1, 2, 2)), layers.UpSampling2D(2, interpolation="bilinear")],
        cropped=[layers.Cropping1D((2, 3))],
        cropped_planar=[layers.Reshape((-1, 4, 1)), layers.Cropping2D(((1, 0), (1, 1)))],
        padded=[layers.ZeroPadding1D((3, 1))],
        permuted=[layers.Permute((2, 1))],
        joined=[lambda x: layers.Concatenate()([x, layers.Dense(2)(x)])],
        dense=[layers.Reshape((-1, 2, 2)), layers.Dense(3, activation="tanh")],
        gated=[lambda x: layers.Add()([x, layers.Multiply()([x, layers.Dense(4, activation="sigmoid")(x)])])],
    )


@case(8)
def normalisation(steps: int | None) -> Any:
    return branches(
        (steps, 6),
        None,
        running=[layers.BatchNormalization()],
        layer=[layers.LayerNormalization()],
        unit=[layers.UnitNormalization()],
        rms=[layers.RMSNormalization()],
        stated=[layers.Normalization(mean=0.5, variance=2.0), layers.Rescaling(2.0, 1.0), layers.Dropout(0.5)],
    )


@case(8)
def activations(steps: int | None) -> Any:
    names = "elu selu gelu silu softplus softsign tanh sigmoid hard_sigmoid hard_silu leaky_relu mish exponential softmax log_softmax"
    chains: dict[str, list[Callable[[Any], Any]]] = {name: [layers.Activation(name)] for name in names.split()}
    return branches((steps, 6), None, prelu=[layers.PReLU(shared_axes=[1])], **chains)


@case(8, streams=False)
def time_distributed(steps: int | None) -> Any:
    return branches(
        (steps, 6, 2),
        dense=[layers.Dense(3, activation="tanh")],
        each_dense=[layers.TimeDistributed(layers.Dense(3))],
        each_conv=[layers.TimeDistributed(layers.Conv1D(3, 3)), layers.TimeDistributed(layers.Flatten())],
    )


@case(9)
def simple_rnn(steps: int | None) -> Any:
    return branches((steps, 3), every=[layers.SimpleRNN(5, return_sequences=True)], last=[layers.SimpleRNN(4)])


@case(9)
def gru(steps: int | None) -> Any:
    return branches((steps, 3), every=[layers.GRU(5, return_sequences=True), layers.Dense(2)], last=[layers.GRU(4)])


@case(9)
def lstm(steps: int | None) -> Any:
    return branches(
        (steps, 3),
        every=[layers.LSTM(5, return_sequences=True), layers.LSTM(3, return_sequences=True)],
        last=[layers.LSTM(4)],
    )


@case(4, streams=False)
def stateful(steps: int | None) -> Any:
    return branches(
        (steps, 3),
        lstm=[layers.LSTM(4, return_sequences=True, stateful=True)],
        gru=[layers.GRU(4, stateful=True)],
        rnn=[layers.SimpleRNN(4, stateful=True, unroll=True)],
    )


@case(3, streams=False)
def unrolled(steps: int | None) -> Any:
    return branches(
        (steps, 3), None, lstm=[layers.LSTM(4, return_sequences=True, unroll=True)], gru=[layers.GRU(4, unroll=True)]
    )


@case(5, streams=False)
def bidirectional(steps: int | None) -> Any:
    return branches(
        (steps, 3),
        lstm=[layers.Bidirectional(layers.LSTM(3, return_sequences=True))],
        gru=[layers.Bidirectional(layers.GRU(3))],
    )


@case(5)
def conv_lstm(steps: int | None) -> Any:
    return branches((steps, 6, 2), every=[layers.ConvLSTM1D(2, 3, padding="same", return_sequences=True)])


@case(4)
def conv_lstm2d(steps: int | None) -> Any:
    return branches((steps, 4, 4, 1), every=[layers.ConvLSTM2D(2, 2, return_sequences=True)])


@case(6, streams=False)
def attention(steps: int | None) -> Any:
    heads = layers.MultiHeadAttention(2, 3)
    return branches(
        (steps, 4), attended=[lambda x: heads(x, x, use_causal_mask=True)], grouped=[layers.GroupNormalization(2)]
    )


@case(8, forms=HYBRID)
def wide_convolutions(steps: int | None) -> Any:
    return branches(
        (steps, 32),
        causal=[layers.Conv1D(11, 3, padding="causal", activation="relu")],
        dilated=[layers.Conv1D(11, 3, dilation_rate=2, padding="same")],
        depthwise=[layers.DepthwiseConv1D(8, depth_multiplier=4, padding="same")],
        transposed=[layers.Conv1DTranspose(8, 4, strides=2)],
        dense=[layers.Dense(32)],
    )


@case(8, forms=HYBRID)
def wide_recurrences(steps: int | None) -> Any:
    lstm, gru = layers.LSTM(16, return_sequences=True), layers.GRU(19, return_sequences=True)
    return branches((steps, 18), lstm=[lstm], gru=[gru])


@case(128, streams=False, forms=("float",))
def long_window(steps: int | None) -> Any:
    return branches(
        (steps, 6), activity=[layers.LSTM(64, return_sequences=True), layers.GRU(32), layers.Dense(6, "softmax")]
    )


@case(40, streams=False, forms=("float", "int8"))
def dilated_window(steps: int | None) -> Any:
    stack = [layers.Conv1D(4, 3, dilation_rate=rate, activation="relu") for rate in (1, 2, 4)]
    return branches(
        (steps, 4), None, score=[*stack, layers.DepthwiseConv1D(2, dilation_rate=3), layers.GlobalMaxPooling1D()]
    )


@case(9, forms=("float",))
def masked(steps: int | None) -> Any:
    return branches(
        (steps, 3), lstm=[layers.ReLU(threshold=0.5), layers.Masking(), layers.LSTM(4, return_sequences=True)]
    )
