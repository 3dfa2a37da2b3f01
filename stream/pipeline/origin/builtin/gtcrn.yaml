version: 1
description: GTCRN speech denoising. The output is aligned with the input, and lacks a last partial hop.
inputs:
  audio: {rate: 16000, audio: true}
stages:
  spectrum: {type: stft, size: 512, hop: 256, centred: true, taper: sqrt-hann}
  enhanced:
    type: model
    file: gtcrn/gtcrn.onnx
    carry: {conv_cache_out: conv_cache, tra_cache_out: tra_cache, inter_cache_out: inter_cache}
  clean: {type: istft, size: 512, hop: 256, centred: true, taper: sqrt-hann}
outputs: {audio: clean}
