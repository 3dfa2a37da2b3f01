# mypy: disable-error-code="import-untyped,import-not-found"
"""A zipformer's encoder in onnxruntime, to judge int8 weights by where their tokens cannot."""

import numpy as np
import onnxruntime

from .agreement import Array, Refusal
from .forms import CPU, quiet_options

CHUNKS = 4
# Pulsed's worst error against the float encoder may be this many times that of onnxruntime with the same int8 file.
LEEWAY = 1.25


def first_rows(file: str, features: Array) -> Array:
    """Each input after the first is state, which starts at zero and is the output in the same place."""
    options = quiet_options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(file, options, CPU)
    about, ports = session.get_modelmeta().custom_metadata_map, session.get_inputs()
    if not {"T", "decode_chunk_len"} <= about.keys():
        raise Refusal(f"the int8 tokens are chance, and {file} is no zipformer whose rows could be checked instead")
    window, shift = int(about["T"]), int(about["decode_chunk_len"])
    state = [
        np.zeros([n if isinstance(n, int) else 1 for n in port.shape], np.int64 if "int64" in port.type else np.float32)
        for port in ports[1:]
    ]
    rows = []
    for start in range(0, min(CHUNKS * shift, len(features) - window + 1), shift):
        inputs = [features[None, start : start + window], *state]
        out, *state = session.run(None, {port.name: x for port, x in zip(ports, inputs)})
        rows.append(out[0])
    return np.concatenate(rows)


def check_int8_rows(ours: Array, features: Array, float_file: str, int8_file: str) -> str:
    """Say how far each engine's int8 rows are from the float ones, or raise a Refusal."""
    wanted = first_rows(float_file, features)
    our_error, their_error = (
        np.abs(rows[: len(wanted)] - wanted).max() / np.abs(wanted).max()
        for rows in (ours, first_rows(int8_file, features))
    )
    sentence = f"The int8 encoder's worst error is {our_error:.2g} in Pulsed, and {their_error:.2g} in onnxruntime."
    if not our_error <= LEEWAY * their_error:
        raise Refusal(sentence)
    return sentence
