"""Operators that earlier converters wrote, and today's does not. These files are put together directly."""

from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from . import HYBRID, case

FLOAT = ("float",)
RELU, TANH = 1, 4
ABSENT = -1


def table(kind: str, **fields: Any) -> Any:
    made = getattr(schema, kind + "T")()
    vars(made).update(fields)
    return made


def packed(model: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def hybrid(floats: bytes) -> bytes:
    """Rounds the weights to bytes, with one scale each."""
    model = schema.ModelT.InitFromPackedBuf(floats, 0)
    for tensor in model.subgraphs[0].tensors:
        buffer = model.buffers[tensor.buffer]
        if tensor.type == schema.TensorType.FLOAT32 and buffer.data is not None and tensor.name.startswith(b"weights"):
            values = np.frombuffer(buffer.data.tobytes(), "f")
            scale = np.abs(values).max() / 127
            buffer.data, tensor.type = np.round(values / scale).astype("i1").view("u1"), schema.TensorType.INT8
            tensor.quantization = table("QuantizationParameters", scale=[scale], zeroPoint=[0])
    return packed(model)


class File:
    def __init__(self, *shape: int | None) -> None:
        self.graph = table("SubGraph", tensors=[], inputs=[0], outputs=[], operators=[])
        self.model = table("Model", version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[table("Buffer")])
        self.tensor([n or 1 for n in shape], name="signal", shapeSignature=[n or -1 for n in shape])

    def tensor(self, shape: Any, **fields: Any) -> int:
        self.graph.tensors.append(
            table("Tensor", **{"shape": list(shape), "name": f"t{len(self.graph.tensors)}"} | fields)
        )
        return len(self.graph.tensors) - 1

    def constant(self, values: np.ndarray, shape: Any = None, **fields: Any) -> int:
        self.model.buffers.append(table("Buffer", data=np.frombuffer(values.tobytes(), "u1")))
        kind = getattr(schema.TensorType, values.dtype.name.upper())
        return self.tensor(shape or values.shape, buffer=len(self.model.buffers) - 1, type=kind, **fields)

    def weights(self, *shape: int, peephole: bool = False) -> int:
        name = "weights" if len(shape) > 1 or peephole else "vector"
        values = np.random.normal(0, 0.5, shape)
        step = np.abs(values).max() / 127  # On this grid, the hybrid form has the same weights.
        return self.constant((np.round(values / step) * step).astype("f"), name=name)

    def state(self, *shape: int) -> int:
        return self.tensor(shape, isVariable=True)

    def add(
        self, name: str, inputs: list[int], options: str = "", outputs: int = 1, shown: bool = True, **fields: Any
    ) -> int:
        code, version = getattr(schema.BuiltinOperator, name), 2 if name == "BROADCAST_TO" else 1
        self.model.operatorCodes.append(
            table("OperatorCode", builtinCode=code, deprecatedBuiltinCode=min(code, 127), version=version)
        )
        results = [self.tensor([1], name=f"{name.lower()}_{len(self.graph.tensors)}") for _ in range(outputs)]
        operator = table("Operator", opcodeIndex=len(self.model.operatorCodes) - 1, inputs=inputs, outputs=results)
        if options:
            operator.builtinOptionsType, operator.builtinOptions = (
                getattr(schema.BuiltinOptions, options),
                table(options, **fields),
            )
        self.graph.operators.append(operator)
        self.graph.outputs += results if shown else []
        return results[0]

    def cell(self, cells: int, size: int, coupled: bool = False, peepholes: bool = False) -> list[int]:
        """Returns inputs 1 to 17 of an LSTM of three inputs, which projects unless its size is that of its cells."""
        first = [ABSENT] * coupled
        gates = [
            first + [self.weights(*shape) for _ in range(4 - coupled)]
            for shape in ((cells, 3), (cells, size), (cells,))
        ]
        peeping = (
            first + [self.weights(cells, peephole=True) for _ in range(3 - coupled)] if peepholes else [ABSENT] * 3
        )
        projection = [self.weights(size, cells), self.weights(size)] if size != cells else [ABSENT] * 2
        return gates[0] + gates[1] + peeping + gates[2] + projection

    def finish(self) -> bytes:
        return packed(self.model)


@case(5, forms=HYBRID)
def fused_sequences(steps: int | None) -> Any:
    f = File(1, steps, 3)
    lstm, options = "UNIDIRECTIONAL_SEQUENCE_LSTM", "UnidirectionalSequenceLSTMOptions"
    for clip in 0, 10, 0.3:
        f.add(
            lstm, [0, *f.cell(4, 4), f.state(1, 4), f.state(1, 4)], options, fusedActivationFunction=TANH, cellClip=clip
        )
    inputs = [0, *f.cell(5, 2, peepholes=True), f.state(1, 2), f.state(1, 5), *(f.weights(5) for _ in range(4))]
    f.add(lstm, inputs, options, fusedActivationFunction=TANH, projClip=0.5)
    major = f.add("TRANSPOSE", [0, f.constant(np.array([1, 0, 2], "i"))], shown=False)
    f.add(
        lstm,
        [major, *f.cell(4, 4, True, True), f.state(1, 4), f.state(1, 4)],
        options,
        fusedActivationFunction=RELU,
        timeMajor=True,
    )
    inputs = [0, f.weights(4, 3), f.weights(4, 4), f.weights(4), f.state(1, 4)]
    f.add("UNIDIRECTIONAL_SEQUENCE_RNN", inputs, "SequenceRNNOptions", fusedActivationFunction=TANH)
    return f.finish()


@case(5, streams=False, forms=FLOAT)
def fused_bidirectional(steps: int | None) -> Any:
    f = File(2, steps, 3)
    inputs = [0, *f.cell(4, 4), *f.cell(4, 4), *(f.state(2, 4) for _ in range(4)), *[ABSENT] * 9]
    f.add(
        "BIDIRECTIONAL_SEQUENCE_LSTM",
        inputs,
        "BidirectionalSequenceLSTMOptions",
        2,
        fusedActivationFunction=TANH,
        timeMajor=False,
    )
    cells = [tensor for _ in range(2) for tensor in (f.weights(4, 3), f.weights(4, 4), f.weights(4), f.state(2, 4))]
    options = "BidirectionalSequenceRNNOptions"
    f.add(
        "BIDIRECTIONAL_SEQUENCE_RNN",
        [0, *cells, *[ABSENT] * 3],
        options,
        fusedActivationFunction=TANH,
        mergeOutputs=True,
    )
    return f.finish()


@case(1, streams=False, forms=HYBRID)
def fused_steps(steps: int | None) -> Any:
    f = File(2, 3)
    f.add(
        "LSTM",
        [0, *f.cell(4, 4), f.state(2, 4), f.state(2, 4), *[ABSENT] * 4],
        "LSTMOptions",
        fusedActivationFunction=TANH,
    )
    f.add(
        "RNN",
        [0, f.weights(4, 3), f.weights(4, 4), f.weights(4), f.state(2, 4)],
        "RNNOptions",
        fusedActivationFunction=RELU,
    )
    inputs = [0, f.weights(6, 3), f.weights(6, 3), f.weights(3), f.state(2, 18)]
    f.add("SVDF", inputs, "SVDFOptions", rank=2, fusedActivationFunction=RELU)
    return f.finish()


@case(4, streams=False, forms=FLOAT)
def rarities(steps: int | None) -> Any:
    f = File(1, steps, 4, 4)

    def ints(*values: Any) -> int:
        return f.constant(np.array(values, "i"))

    f.add("L2_POOL_2D", [0], "Pool2DOptions", strideW=2, strideH=1, filterWidth=3, filterHeight=2)
    # The reference kernel leaves out the last neighbour, unlike TensorFlow and the fast kernel, so this takes all.
    f.add(
        "LOCAL_RESPONSE_NORMALIZATION",
        [0],
        "LocalResponseNormalizationOptions",
        radius=4,
        bias=1.0,
        alpha=0.3,
        beta=0.6,
    )
    f.add("DEPTH_TO_SPACE", [0], "DepthToSpaceOptions", blockSize=2)
    f.add("SPACE_TO_DEPTH", [0], "SpaceToDepthOptions", blockSize=2)
    for corners, centres in (False, False), (True, False), (False, True):
        how: dict[str, Any] = {"alignCorners": corners, "halfPixelCenters": centres}
        f.add("RESIZE_BILINEAR", [0, ints(7, 3)], "ResizeBilinearOptions", **how)
        f.add("RESIZE_NEAREST_NEIGHBOR", [0, ints(7, 3)], "ResizeNearestNeighborOptions", **how)
    f.add("FAKE_QUANT", [0], "FakeQuantOptions", min=-0.7, max=1.5, numBits=4)
    f.add("GATHER_ND", [0, ints([0, 3], [0, 1])])
    f.add("GATHER", [0, ints([[3, 0], [1, 1], [0, 2], [2, 2]])], "GatherOptions", axis=2, batchDims=2)
    f.add("BROADCAST_TO", [0, ints(2, 4, 4, 4)])
    f.add("DYNAMIC_UPDATE_SLICE", [0, f.weights(1, 2, 3, 4), ints(0, 1, 3, 0)])
    f.add("REVERSE_SEQUENCE", [0, ints(3)], "ReverseSequenceOptions", seqDim=1)
    f.add("SCATTER_ND", [ints([2]), 0, ints(3, 4, 4, 4)])
    f.add(
        "STRIDED_SLICE",
        [0, ints(0, 0, 1), ints(0, 0, 2), ints(1, 1, 1)],
        "StridedSliceOptions",
        ellipsisMask=1,
        newAxisMask=2,
    )
    # Rows of blocks of 1×2 values, in which only some blocks are stored.
    segments, indices = (table("Int32Vector", values=values) for values in ([0, 1, 1, 3], [1, 0, 1]))
    stored = table(
        "DimensionMetadata",
        format=1,
        arraySegmentsType=1,
        arraySegments=segments,
        arrayIndicesType=1,
        arrayIndices=indices,
    )
    axes = [table("DimensionMetadata", denseSize=3), stored, table("DimensionMetadata", denseSize=2)]
    sparsity = table("SparsityParameters", traversalOrder=[0, 1, 2], blockMap=[1], dimMetadata=axes)
    sparse = f.constant(np.arange(1, 7, dtype="f"), (3, 4), sparsity=sparsity)
    f.add("FULLY_CONNECTED", [0, f.add("DENSIFY", [sparse], shown=False), ABSENT], "FullyConnectedOptions")
    return f.finish()


@case(24, streams=False, forms=FLOAT)
def matmul_with_weights(steps: int | None) -> Any:
    """It rounds in another way than a fully connected layer."""
    f = File(1, steps, 3)

    def counts(tensor: int, kind: str, scale: float, zero: int) -> int:
        f.graph.tensors[tensor].type = getattr(schema.TensorType, kind)
        f.graph.tensors[tensor].quantization = table("QuantizationParameters", scale=[scale], zeroPoint=[zero])
        return tensor

    x = counts(f.add("QUANTIZE", [0], shown=False), "INT8", 0.2, 3)
    for adjoint in False, True:
        weights = counts(f.constant(np.random.randint(-9, 10, (8, 3) if adjoint else (3, 8), "i1")), "INT8", 0.11, 0)
        counts(f.add("BATCH_MATMUL", [x, weights], "BatchMatMulOptions", adjY=adjoint), "INT8", 0.07, -5)
    return f.finish()
