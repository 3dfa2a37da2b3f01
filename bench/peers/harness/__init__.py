"""The comparison's parts. Importing this first keeps the peers quiet and on one thread."""

import os
import sys

os.environ.update(
    ORT_DISABLE_TELEMETRY="1",
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
    RAYON_NUM_THREADS="1",
    RUST_BACKTRACE="0",
)
# "import openvino" loads the model converter, which reports usage, unless that import fails.
for blocked in ("openvino.tools.ovc", "openvino_telemetry"):
    sys.modules[blocked] = None  # type: ignore[assignment]
