"""Print, as CSV, the vibration of a machine that goes through the demo model's four conditions.

It needs only Python. The signal is of the kind that train_vibration.py trains on.
"""

import math
import random

RATE = 2000
SHAFT = 27  # turns per second
CONDITIONS = ("healthy", "imbalance", "healthy", "misalignment", "bearing")
SECONDS_EACH = 1

random.seed(0)
print("time_s,radial,axial")
for frame in range(len(CONDITIONS) * SECONDS_EACH * RATE):
    condition, turns = CONDITIONS[frame // (SECONDS_EACH * RATE)], SHAFT * frame / RATE
    once, since_blow = math.sin(2 * math.pi * turns), 3.6 * turns % 1 / (3.6 * SHAFT)
    skew = (condition == "misalignment") * 0.6 * math.sin(2 * math.pi * (2 * turns + 0.3))
    ringing = (condition == "bearing") * 1.2 * math.exp(-400 * since_blow) * math.sin(2 * math.pi * 650 * since_blow)
    radial = (0.2 + (condition == "imbalance") * 0.8) * once + skew + ringing
    axial = 0.05 * once + 0.7 * skew + 0.3 * ringing
    print(f"{frame / RATE:.4f},{radial + random.gauss(0, 0.05):.4f},{axial + random.gauss(0, 0.05):.4f}")
