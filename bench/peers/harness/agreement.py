"""Whether two engines computed the same thing."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Feed = dict[str, Array]

OUR_TOLERANCE = 1e-4
# Looser, so that no peer is left out for its rounding.
PEER_TOLERANCE = 1e-3


class Refusal(Exception):
    """An engine cannot run a model, or its output is wrong."""


def require_agreement(actual: Mapping[str, Array], expected: Mapping[str, Array], tolerance: float) -> float:
    """Return the worst element's error, over max(1, the largest expected magnitude)."""
    worst = 0.0
    for name, want in expected.items():
        size = actual[name].size if name in actual else 0
        if size != want.size or size == 0:
            raise Refusal(f"output {name} has {size} values, not {want.size}")
        difference = np.abs(actual[name].ravel() - want.ravel()).max()
        error = float(difference / max(1, np.abs(want).max()))
        if not error <= tolerance:
            raise Refusal(f"output {name} differs from onnxruntime's by {error:.2g}")
        worst = max(worst, error)
    return worst
