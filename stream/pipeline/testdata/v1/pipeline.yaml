# Every stage of format version 1. Later releases must load this folder unchanged.
version: 1
name: everything
description: Not a useful pipeline.
inputs:
  imu: {rate: 800, columns: [x, y, z], non_finite: zero, fill_gaps: 10}
stages:
  scaled: {type: scale, factor: [1, 2, 3], offset: 0.5}
  standard: {type: standardize, mean: 0.5, deviation: 2}
  sum: {type: model, file: sum.onnx, mode: sequence, axes: {imu: 2}, rate: 800, audio: false}
  squashed: {type: apply, from: sum.negative, function: tanh}
  emphasised: {type: pre_emphasis, coefficient: 0.9}
  smooth: {type: fir, taps: [0.5, 0.25, 0.25]}
  low: {type: biquad, pass: lowpass, frequency: 200, q: 0.8}
  leaky: {type: iir, sections: [[1, 0, 0, 1, -0.5, 0]]}
  level: {type: normalize, alpha: 0.1, epsilon: 0.1, mean_only: false}
  slow: {type: resample, rate: 200}
  mean: {type: model, file: mean.onnx, window: 4, hop: 2, padded: true}

  pair: {type: select, from: imu, channels: [z, x]}
  total: {type: model, file: total.onnx, carry: {next_state: state}, set: {gain: 2}, shapes: {x: [1, 2]}, reset_every: 48}
  framed: {type: frames, size: 4, hop: 16}
  turned: {type: transpose, order: [1, 0]}
  flat: {type: reshape, shape: [8]}
  tapered: {type: taper, taper: hamming, symmetric: true}

  mono: {type: mix, from: imu, matrix: [[0.5, 0.25, 0.25]]}
  spectrum: {type: stft, size: 16, hop: 8, centred: true, taper: sqrt-hann}
  gain: {type: magnitude}
  masked: {type: mask, from: [spectrum, gain]}
  back: {type: istft, size: 16, hop: 8, centred: true, taper: sqrt-hann}
  trimmed: {type: trim, from: [back, mono]}
  pieces: {type: ifft, from: spectrum}
  added: {type: overlap_add, hop: 8}
  power: {type: power, from: spectrum}
  mel: {type: mel, bands: 3, low: 20, high: 380, scale: slaney, unit_area: true}
  log: {type: log, base: db, offset: 0.1, floor: 0.001}
  mfcc: {type: mfcc, coefficients: 2}
  features: {type: join, from: [log, mfcc]}

  segments: {type: segments, from: imu, labels: [x, y, z], threshold: 0.9, release: 0.1, min_duration: 0.005, min_silence: 0.005, padding: 0.001}
  triggers: {type: triggers, from: imu, labels_file: tokens.txt, threshold: 0.9, refractory: 0.1, time_offset: 1}
  leader: {type: classify, from: imu, labels: [x, y, z], smoothing: 0.002, threshold: 0.2, background: x}
  tokens: {type: ctc, from: imu, labels_file: tokens.txt, blank: 0}
  phrases: {type: phrases, file: phrases.txt, fold_case: true, max_matches: 4, span: 8}
  events: {type: merge, from: [segments, triggers, leader, phrases]}
outputs: {average: mean, tapered: tapered, trimmed: trimmed, added: added, features: features, events: events}
