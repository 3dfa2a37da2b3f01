version: 1
inputs:
  x: {rate: 100}
stages:
  frames: {type: frames, size: 50}
  rows: {type: reshape, shape: [1]}
  spans: {type: segments, padding: 0.01}
  hits: {type: triggers, from: rows, refractory: 0.1}
  y: {type: merge, from: [spans, hits]}
outputs: [y]
