"""Write scikit-learn's estimators as skl2onnx converts them, with onnxruntime's results.

    python tools/export_sklearn_cases.py FOLDER
    PULSE_SKLEARN_CASES=FOLDER go test ./ops/onnx -run ScikitLearnCases

A string label is written as its class's place, and a map from class to score as an array.
"""

from __future__ import annotations

import argparse
import json
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
import skl2onnx
from sklearn import (
    calibration,
    cluster,
    compose,
    cross_decomposition,
    decomposition,
    discriminant_analysis,
    ensemble,
    feature_selection,
    impute,
    linear_model,
    mixture,
    multiclass,
    multioutput,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.base import clone
from sklearn.pipeline import make_pipeline, make_union

FEATURES = 6
KERNELS = ["linear", "poly", "rbf", "sigmoid"]
TARGETS = {
    "two": np.array([0, 1]),
    "signs": np.array([-1, 1]),
    "four": np.array([3, 5, 10, 11]),
    "two_names": np.array(["fault", "normal"]),
    "three_names": np.array(["bearing", "imbalance", "normal"]),
}


@dataclass
class Case:
    estimator: Any
    target: str = ""
    # missing puts NaN among the features, and whole makes them small whole numbers.
    missing: bool = False
    whole: bool = False
    dtype: type = np.float32
    options: dict[str, Any] = field(default_factory=dict)


def classifiers() -> dict[str, Any]:
    logistic = linear_model.LogisticRegression()
    forest = ensemble.RandomForestClassifier(12, max_depth=7)
    return {
        "logistic": logistic,
        "ridge": linear_model.RidgeClassifier(),
        "sgd": linear_model.SGDClassifier(),
        "sgd_log": linear_model.SGDClassifier(loss="log_loss"),
        "sgd_huber": linear_model.SGDClassifier(loss="modified_huber"),
        "perceptron": linear_model.Perceptron(),
        "lda": discriminant_analysis.LinearDiscriminantAnalysis(),
        "gaussian_nb": naive_bayes.GaussianNB(),
        "bernoulli_nb": naive_bayes.BernoulliNB(),
        "mlp": neural_network.MLPClassifier((12, 7), max_iter=30),
        "linear_svc": svm.LinearSVC(),
        "nu_svc": svm.NuSVC(nu=0.2),
        **{f"svc_{kernel}": svm.SVC(kernel=kernel, coef0=0.3) for kernel in KERNELS},
        **{f"svc_{kernel}_proba": svm.SVC(kernel=kernel, probability=True) for kernel in KERNELS},
        "tree": tree.DecisionTreeClassifier(),
        "forest": forest,
        "extra_trees": ensemble.ExtraTreesClassifier(10),
        "boosting": ensemble.GradientBoostingClassifier(n_estimators=9),
        "hist_boosting": ensemble.HistGradientBoostingClassifier(max_iter=9),
        "ada_boost": ensemble.AdaBoostClassifier(n_estimators=5),
        "bagging": ensemble.BaggingClassifier(n_estimators=3, max_features=0.7),
        "voting": ensemble.VotingClassifier([("a", logistic), ("b", forest)], voting="soft", flatten_transform=False),
        "hard_voting": ensemble.VotingClassifier([("a", logistic), ("b", forest)], flatten_transform=False),
        "stacking": ensemble.StackingClassifier([("a", logistic), ("b", forest)], cv=2),
        "calibrated": calibration.CalibratedClassifierCV(svm.LinearSVC(), cv=2),
        "calibrated_svc": calibration.CalibratedClassifierCV(svm.SVC(), cv=2, ensemble=False),
        "isotonic": calibration.CalibratedClassifierCV(logistic, cv=2, method="isotonic"),
        "one_vs_rest": multiclass.OneVsRestClassifier(logistic),
        "neighbours": neighbors.KNeighborsClassifier(3),
        "scaled_pca_svc": make_pipeline(preprocessing.StandardScaler(), decomposition.PCA(4), svm.SVC()),
    }


def regressors() -> dict[str, Any]:
    return {
        "linear": linear_model.LinearRegression(),
        "ridge": linear_model.Ridge(),
        "lasso": linear_model.Lasso(0.01),
        "bayesian_ridge": linear_model.BayesianRidge(),
        "pls": cross_decomposition.PLSRegression(),
        "mlp": neural_network.MLPRegressor(hidden_layer_sizes=(9,), activation="tanh", max_iter=30),
        "linear_svr": svm.LinearSVR(),
        "nu_svr": svm.NuSVR(),
        **{f"svr_{kernel}": svm.SVR(kernel=kernel, coef0=0.3) for kernel in KERNELS},
        "tree": tree.DecisionTreeRegressor(),
        "forest": ensemble.RandomForestRegressor(11),
        "boosting": ensemble.GradientBoostingRegressor(n_estimators=21),
        "hist_boosting": ensemble.HistGradientBoostingRegressor(max_iter=9),
        "ada_boost": ensemble.AdaBoostRegressor(n_estimators=5),
        "bagging": ensemble.BaggingRegressor(n_estimators=3),
        "neighbours": neighbors.KNeighborsRegressor(3),
    }


def unsupervised() -> dict[str, Any]:
    scaler = preprocessing.StandardScaler()
    return {
        "standard": scaler,
        "min_max": preprocessing.MinMaxScaler(clip=True),
        "max_abs": preprocessing.MaxAbsScaler(),
        "robust": preprocessing.RobustScaler(),
        "power": preprocessing.PowerTransformer(),
        "binarizer": preprocessing.Binarizer(threshold=0.5),
        "bins": preprocessing.KBinsDiscretizer(3, encode="onehot-dense"),
        "polynomial": preprocessing.PolynomialFeatures(),
        **{f"normalizer_{norm}": preprocessing.Normalizer(norm) for norm in ["l1", "l2", "max"]},
        "pca": decomposition.PCA(3, whiten=True),
        "svd": decomposition.TruncatedSVD(3),
        "variance": feature_selection.VarianceThreshold(1.5),
        "union": make_union(scaler, decomposition.PCA(2)),
        "columns": compose.make_column_transformer((scaler, [0, 3]), ("passthrough", [5]), (scaler, [1])),
        "k_means": cluster.KMeans(3, n_init=1),
        "mixture": mixture.GaussianMixture(3),
        "isolation": ensemble.IsolationForest(n_estimators=10),
        "isolation_of_a_share": ensemble.IsolationForest(n_estimators=20, max_samples=30, contamination=0.1),
        "outlier_factor": neighbors.LocalOutlierFactor(5, novelty=True),
        "sgd_one_class": linear_model.SGDOneClassSVM(),
        **{f"one_class_{kernel}": svm.OneClassSVM(kernel=kernel) for kernel in KERNELS},
    }


def cases() -> Iterator[tuple[str, Case]]:
    for name, estimator in classifiers().items():
        for target in TARGETS:
            yield f"{name}.{target}", Case(estimator, target)
    for name in ["logistic", "svc_rbf", "boosting", "forest", "mlp"]:
        estimator = classifiers()[name]
        for target in ["two", "three_names"]:
            yield f"{name}.{target}.no_map", Case(estimator, target, options={"zipmap": False})
            yield f"{name}.{target}.integers", Case(estimator, target, whole=True, dtype=np.int64)
    for name in ["logistic", "svc_rbf", "boosting"]:
        yield f"{name}.two.raw", Case(classifiers()[name], "two", options={"raw_scores": True})
    for name in ["logistic", "mlp"]:
        yield f"{name}.four.double", Case(classifiers()[name], "four", dtype=np.float64, options={"zipmap": False})
    for target in ["two", "four"]:
        yield f"svc_hard.{target}", Case(svm.SVC(C=300), target)
        yield f"svc_narrow.{target}", Case(svm.SVC(gamma=3), target)
    for name, estimator in regressors().items():
        yield f"{name}.value", Case(estimator, "value")
    for name in ["linear", "mlp", "tree", "forest"]:
        yield f"{name}.values", Case(regressors()[name], "values")
    yield "linear.value.double", Case(regressors()["linear"], "value", dtype=np.float64)
    yield "several.values", Case(multioutput.MultiOutputRegressor(svm.SVR()), "values")
    for name, estimator in unsupervised().items():
        yield name, Case(estimator)
    yield "standard.double", Case(preprocessing.StandardScaler(), dtype=np.float64)
    yield "best", Case(feature_selection.SelectKBest(k=3), "two")
    for name in ["tree", "forest", "hist_boosting"]:
        yield f"{name}.missing", Case(classifiers()[name], "four", missing=True)
        yield f"{name}.value.missing", Case(regressors()[name], "value", missing=True)
    yield "imputer", Case(make_pipeline(impute.SimpleImputer(), linear_model.Ridge()), "value", missing=True)
    one_hot = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    yield "one_hot", Case(one_hot, whole=True, dtype=np.int64)
    yield "one_hot.floats", Case(one_hot, whole=True)
    yield "ordinal", Case(preprocessing.OrdinalEncoder(), whole=True, dtype=np.int64)


def features(random: np.random.Generator, rows: int, case: Case) -> np.ndarray:
    x = random.normal(size=(rows, FEATURES)) * np.linspace(0.5, 2, FEATURES) + 0.3
    if case.missing:
        x[random.random(x.shape) < 0.1] = np.nan
    return (np.round(x).clip(-2, 2) if case.whole else x).astype(np.float32).astype(case.dtype)


def targets(random: np.random.Generator, x: np.ndarray, kind: str) -> np.ndarray | None:
    x = np.nan_to_num(x)
    value = x[:, 0] + np.sin(x[:, 1] * x[:, 2]) + 0.3 * x[:, 5] + 0.3 * random.normal(size=len(x))
    if kind in TARGETS:
        return TARGETS[kind][value.argsort().argsort() * len(TARGETS[kind]) // len(x)]
    return {"value": value, "values": np.c_[value, x[:, 3] - value]}.get(kind)


def on_thresholds(model: onnx.ModelProto, x: np.ndarray) -> None:
    """Puts rows exactly on the first splits of the trees that read the model's input."""
    for node in model.graph.node:
        lists = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
        if "nodes_values" in lists and node.input[0] == "X" and x.dtype == np.float32:
            for row, feature, threshold in zip(x[:20], lists["nodes_featureids"], lists["nodes_values"]):
                row[feature] = threshold if np.isfinite(threshold) else 0


def as_array(value: Any, classes: list[str]) -> np.ndarray:
    if isinstance(value, list):
        return np.array([list(row.values()) for row in value], np.float32)
    if value.dtype == object:
        return np.vectorize(classes.index)(value).astype(np.int64)
    return value.astype(np.float32) if value.dtype == np.float64 else value


def write(folder: Path, case: Case) -> None:
    random = np.random.default_rng(1)
    np.random.seed(1)
    x = features(random, 160, case)
    estimator = clone(case.estimator).fit(x, targets(random, x, case.target))
    model = skl2onnx.to_onnx(estimator, x[:1], options=case.options or None, target_opset={"": 18, "ai.onnx.ml": 3})
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings)
    x = features(random, 60, case)
    on_thresholds(model, x)
    classes = [str(label) for label in TARGETS.get(case.target, [])] if hasattr(estimator, "predict") else []
    results = {
        port.name: as_array(value, classes) for port, value in zip(session.get_outputs(), session.run(None, {"X": x}))
    }
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "input.npz", X=as_array(x, []))
    np.savez(folder / "expected.npz", allow_pickle=False, **results)
    (folder / "case.json").write_text(json.dumps({"classes": classes}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore")
    onnxruntime.set_default_logger_severity(4)
    for name, case in cases():
        write(folder / name, case)


if __name__ == "__main__":
    main()
