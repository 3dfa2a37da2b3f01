version: 1
description: Silero's voice activity detector, at 8 kHz. It gives a speech probability every 32 ms.
inputs:
  audio: {rate: 8000, audio: true}
stages:
  speech:
    type: model
    file: silero-vad/silero_vad.onnx
    # Each window is 32 ms, and the 4 ms before them. Without those the scores stay near zero.
    window: 288
    hop: 256
    padded: true
    axes: {input: 1}
    set: {sr: 8000}
    carry: {stateN: state}
  segments:
    type: segments
    rule: silero
    threshold: 0.5 # A segment ends below 0.15 less, unless `release` gives another score.
    min_duration: 0.25
    min_silence: 0.1
    padding: 0.03
outputs: [speech, segments]
