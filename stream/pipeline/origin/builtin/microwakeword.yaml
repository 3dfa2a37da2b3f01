version: 1
description: microWakeWord's "alexa", "hey jarvis", "hey mycroft" and "okay nabu", scored every 30 ms.
inputs:
  audio: {rate: 16000, audio: true}
stages:
  features: {type: micro_features}
  # Each model takes three new frames at a time, and keeps the earlier ones in its variables.
  alexa: {type: model, from: features, file: microwakeword/alexa.tflite, window: 3}
  hey_jarvis: {type: model, from: features, file: microwakeword/hey_jarvis.tflite, window: 3}
  hey_mycroft: {type: model, from: features, file: microwakeword/hey_mycroft.tflite, window: 3}
  okay_nabu: {type: model, from: features, file: microwakeword/okay_nabu.tflite, window: 3}
  wake:
    type: wake_words
    from: [alexa, hey_jarvis, hey_mycroft, okay_nabu]
    manifests: [microwakeword/alexa.json, microwakeword/hey_jarvis.json, microwakeword/hey_mycroft.json, microwakeword/okay_nabu.json]
outputs: [alexa, hey_jarvis, hey_mycroft, okay_nabu, wake]
