version: 1
description: DTLN speech denoising. The output is 384 samples behind the input, as its authors' loop gives it.
inputs:
  audio: {rate: 16000, audio: true}
stages:
  spectrum: {type: stft, size: 512, hop: 128, padded: true, taper: rectangular}
  magnitude: {type: magnitude}
  mask: {type: model, file: dtln/model_1.onnx, carry: {tf_op_layer_stack_2: input_3}}
  masked: {type: mask, from: [spectrum, mask]}
  frames: {type: ifft}
  refined: {type: model, file: dtln/model_2.onnx, carry: {tf_op_layer_stack_5: input_5}}
  joined: {type: overlap_add, hop: 128}
  clean: {type: trim, from: [joined, audio]}
outputs: {audio: clean}
