version: 1
description: Silero's voice activity detector, at 16 kHz. It gives a speech probability every 32 ms.
inputs:
  audio: {rate: 16000, audio: true}
stages:
  speech:
    type: model
    file: silero-vad/silero_vad.onnx
    # Each window is 32 ms, and the 4 ms before them. Without those the scores stay near zero.
    window: 576
    hop: 512
    padded: true
    axes: {input: 1}
    set: {sr: 16000}
    carry: {stateN: state}
  segments:
    type: segments
    rule: silero
    threshold: 0.5 # A segment ends below 0.15 less, unless `release` gives another score.
    min_duration: 0.25
    min_silence: 0.1
    padding: 0.03
outputs: [speech, segments]
