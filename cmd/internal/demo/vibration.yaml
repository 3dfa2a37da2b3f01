version: 1
description: Faults of a rotating machine, from two accelerometers. Trained on synthetic signals.
inputs:
  vibration: {rate: 2000, columns: [radial, axial]}
stages:
  scores: {type: model, file: vibration.onnx}
  condition:
    type: segments
    labels: [healthy, imbalance, misalignment, bearing]
    threshold: 0.8
    release: 0.4
    min_duration: 0.15
outputs: [scores, condition]
