version: 1
description: openWakeWord's "alexa" and "hey mycroft", scored every 80 ms. Its models are not for commercial use.
inputs:
  audio: {rate: 16000, audio: true}
stages:
  # The mel model was trained on 16-bit integers.
  integers: {type: scale, factor: 32768}
  # It clamps against the loudest value that it is given, so it has to see its authors' windows.
  blocks: {type: model, file: openwakeword/melspectrogram.onnx, window: 1760, hop: 1280, padded: true}
  bands: {type: reshape, shape: [32]}
  mel: {type: scale, factor: 0.1, offset: 2}
  # Its authors start with ones for mel rows, and with the embeddings of noise that peaks at 1000 of
  # 32768. They zero the first five scores.
  embedding: {type: model, file: openwakeword/embedding_model.onnx, window: 76, hop: 8, prefill: 1}
  alexa: {type: model, from: embedding, file: openwakeword/alexa_v0.1.onnx, window: 16, hop: 1, prefill_noise: 0.0305, mute: 5}
  hey_mycroft: {type: model, from: embedding, file: openwakeword/hey_mycroft_v0.1.onnx, window: 16, hop: 1, prefill_noise: 0.0305, mute: 5}
  wake: {type: triggers, from: [alexa, hey_mycroft], threshold: 0.5, refractory: 1}
outputs: [alexa, hey_mycroft, wake]
