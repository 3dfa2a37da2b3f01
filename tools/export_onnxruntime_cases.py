"""Write models with operators of other domains than ONNX's own, and onnxruntime's results.

    python tools/export_onnxruntime_cases.py ZOO FOLDER
    PULSE_ZOO=FOLDER/zoo PULSE_OPERATOR_CASES=FOLDER/operators go test ./ops/onnx -run 'Zoo|GeneratedOperatorCases'

FOLDER/zoo gets each model of ZOO in which onnxruntime's optimiser fuses nodes. FOLDER/operators gets single
nodes, for the operators and attributes that neither it nor skl2onnx writes for our models.
"""

from __future__ import annotations

import argparse
import itertools
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

RANDOM = np.random.default_rng(1)
DOMAINS = {"": 21, "com.microsoft": 1, "ai.onnx.ml": 5}

# An operator, its inputs, its number of outputs or their names, and its attributes.
Node = tuple[str, list[np.ndarray | None], int | list[str], dict[str, Any]]


def noise(*shape: int) -> np.ndarray:
    return RANDOM.normal(size=shape).astype(np.float32)


def products() -> Iterator[Node]:
    parameters = {"LeakyRelu": [0.2], "Clip": [-0.5, 1.0], "HardSigmoid": [0.3, 0.4]}
    for name in ["Relu", "Tanh", "Sigmoid", *parameters]:
        attributes = {"activation": name, "activation_params": parameters.get(name), "pads": [2, 0]}
        yield "FusedConv", [noise(1, 3, 7), noise(4, 3, 3), noise(4)], 1, attributes
    yield "FusedConv", [noise(1, 2, 4, 5), noise(3, 2, 1, 1), noise(3), noise(1, 3, 4, 5)], 1, {"activation": "Relu"}
    activations = "Relu Tanh Sigmoid Softplus Softsign LeakyRelu Elu ThresholdedRelu HardSigmoid ScaledTanh Selu"
    for name in [*activations.split(), "ParametricSoftplus"]:
        given = {"activation_alpha": 0.3, "activation_gamma" if name == "Selu" else "activation_beta": 0.6}
        yield "FusedGemm", [noise(2, 5), noise(3, 5), noise(3)], 1, {"activation": name, "transB": 1, **given}
    for flags in itertools.product([0, 1], repeat=4):
        moves = dict(zip(["transA", "transB", "transBatchA", "transBatchB"], flags))
        yield "FusedMatMul", [noise(3, 3, 3, 3), noise(3, 3, 3, 3)], 1, {"alpha": 0.5, **moves}
    yield "TransposeMatMul", [noise(2, 4, 3), noise(4, 5)], 1, {"transA": 1}


def activations_and_norms() -> Iterator[Node]:
    x = noise(1, 3, 8)
    yield "Gelu", [x], 1, {}
    yield "BiasGelu", [x, noise(8)], 1, {}
    yield "FastGelu", [x], 1, {}
    yield "FastGelu", [x, noise(8)], 1, {}
    yield "QuickGelu", [x], 1, {}
    yield "QuickGelu", [x], 1, {"alpha": 1.0}
    yield "SimplifiedLayerNormalization", [x, noise(8)], 1, {"epsilon": 0.1}
    with_sum = ["y", "", "", "sum"]
    yield "SkipLayerNormalization", [x, noise(3, 8), noise(8)], 1, {"epsilon": 0.1}
    yield "SkipLayerNormalization", [x, noise(1, 3, 8), noise(8), noise(8), noise(8)], with_sum, {"epsilon": 0.1}
    yield "SkipSimplifiedLayerNormalization", [x, noise(1, 3, 8), noise(8), noise(8)], with_sum, {"epsilon": 0.1}


def attention() -> Iterator[Node]:
    x, heads = noise(2, 4, 8), {"num_heads": 2}
    flags = np.array([[1, 1, 0, 1], [1, 0, 1, 1]], np.int32)
    masks = [None, np.array([3, 2], np.int32), flags, np.tril(np.ones((2, 4, 4), np.int32))]
    packed: list[np.ndarray | None] = [x, noise(8, 24), noise(24)]
    apart: list[np.ndarray | None] = [x, noise(2, 4, 8), noise(2, 4, 8), noise(24)]
    for mask, causal in itertools.product(masks, [0, 1]):
        yield "Attention", [*packed, mask], 1, {**heads, "unidirectional": causal}
        yield "MultiHeadAttention", [*apart, mask], 1, {**heads, "unidirectional": causal}
    yield "Attention", [x, noise(8, 14), noise(14)], 1, {**heads, "qkv_hidden_sizes": [4, 4, 6], "scale": 0.2}
    yield "Attention", [*packed, flags, None, noise(1, 2, 4, 4)], 1, heads
    yield "Attention", [*packed, None, noise(2, 2, 2, 3, 4)], 2, {**heads, "unidirectional": 1}
    yield "MultiHeadAttention", [*apart, None, noise(1, 2, 4, 7), noise(2, 2, 3, 4), noise(2, 2, 3, 4)], 3, heads
    yield "MultiHeadAttention", [x, noise(2, 2, 5, 4), noise(2, 2, 5, 4), noise(24)], 1, heads
    for positions, interleaved in itertools.product([np.array([2]), RANDOM.integers(9, size=(2, 4))], [0, 1]):
        yield "RotaryEmbedding", [x, positions, noise(9, 2), noise(9, 2)], 1, {"interleaved": interleaved}
    yield "RotaryEmbedding", [noise(2, 3, 4, 6), np.array([1]), noise(9, 3), noise(9, 3)], 1, {}


def estimators() -> Iterator[Node]:
    x = np.array([[0, 1], [1, 2], [2, 0], [np.nan, 1], [3, np.nan], [-1, 1]], np.float32)
    for mode, missing, aggregate in itertools.product(range(7), [0, 1], range(4)):
        yield (
            "TreeEnsemble",
            [x],
            1,
            {
                "n_targets": 2,
                "aggregate_function": aggregate,
                "tree_roots": [0, 2],
                "nodes_modes": numpy_helper.from_array(np.array([mode, 0, mode], np.uint8)),
                "nodes_splits": numpy_helper.from_array(np.array([1, 1.5, 1], np.float32)),
                "membership_values": numpy_helper.from_array(np.array([1, 3, np.nan, 2, np.nan], np.float32))
                if mode == 6
                else None,
                "nodes_featureids": [0, 1, 1],
                "nodes_missing_value_tracks_true": [missing, 0, missing],
                "nodes_truenodeids": [1, 1, 3],
                "nodes_trueleafs": [0, 1, 1],
                "nodes_falsenodeids": [0, 2, 4],
                "nodes_falseleafs": [1, 1, 1],
                "leaf_targetids": [0, 0, 1, 0, 1],
                "leaf_weights": numpy_helper.from_array(np.array([1, -2, 4, 8, -16], np.float32)),
            },
        )
    whole = np.array([[0, 1], [5, 2]])
    yield "FeatureVectorizer", [noise(2, 3), noise(2, 1), noise(2, 4)], 1, {"inputdimensions": [3, 2, 2]}
    yield "Imputer", [whole], 1, {"imputed_value_int64s": [7, 8], "replaced_value_int64": 5}
    yield "Imputer", [x[:3]], 1, {"imputed_value_floats": [7.0], "replaced_value_float": 1.0}
    yield "LabelEncoder", [x], 1, {"keys_floats": [1.0, np.nan], "values_int64s": [5, 6], "default_int64": 9}
    yield "Normalizer", [np.array([[-3, -1], [0, 0], [-4, 2]], np.float32)], 1, {"norm": "MAX"}
    machine = {"coefficients": [1.0, -2.0], "rho": [0.5], "kernel_params": [1.0, 0.0, 1.0]}
    yield "SVMRegressor", [noise(5, 2)], 1, machine
    yield "SVMRegressor", [noise(5, 2)], 1, {**machine, "one_class": 1}
    for transform in ["NONE", "LOGISTIC"]:
        line = {"coefficients": [1.0, -2.0], "intercepts": [0.1], "classlabels_ints": [5, 7]}
        yield "LinearClassifier", [noise(5, 2)], 2, {**line, "post_transform": transform}


def write_node(folder: Path, domain: str, node: Node) -> None:
    kind, arrays, outputs, attributes = node
    feed = {f"x{i}": array for i, array in enumerate(arrays) if array is not None}
    names = [f"y{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
    inputs = [f"x{i}" if f"x{i}" in feed else "" for i in range(len(arrays))]
    domain = "" if kind == "SimplifiedLayerNormalization" else domain
    graph = helper.make_graph(
        [helper.make_node(kind, inputs, names, domain=domain, **attributes)],
        kind,
        [helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape) for k, v in feed.items()],
        [onnx.ValueInfoProto(name=name) for name in names if name],
    )
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid(*d) for d in DOMAINS.items()])
    results = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "input.npz", allow_pickle=False, **feed)
    np.savez(folder / "expected.npz", allow_pickle=False, **dict(zip(filter(None, names), results)))
    (folder / "case.json").write_text("{}")


def write_optimised(original: Path, folder: Path) -> None:
    shutil.copytree(original, folder, dirs_exist_ok=True)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "model.onnx")
    onnxruntime.InferenceSession(original / "model.onnx", options)
    if not any(node.domain for node in onnx.load(folder / "model.onnx").graph.node):
        shutil.rmtree(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    onnxruntime.set_default_logger_severity(3)
    fused = [("com.microsoft", node) for node in [*products(), *activations_and_norms(), *attention()]]
    for i, (domain, node) in enumerate(fused + [("ai.onnx.ml", node) for node in estimators()]):
        write_node(args.folder / "operators" / f"{node[0]}_{i}", domain, node)
    for case in sorted(args.zoo.glob("*/case.json")):
        write_optimised(case.parent, args.folder / "zoo" / case.parent.name)


if __name__ == "__main__":
    main()
