package pipeline

import (
	"maps"
	"math"
	"slices"

	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/dsp"
	"github.com/pulsed/pulsed/ops/importer"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/ops/timing"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/internal/settings"
)

var speechStages = []*stageKind{{
	name: "gate", least: 2, most: 2, doc: "Silences the first signal, except around where the second, such as a voice detector's score, is high.",
	fields: settings.Fields{
		key("threshold", settings.AnyNumber(), "0.5", "The score that opens it."),
		key("before", settings.Number(0, 60), "0.3", "Seconds by which it opens early. The signal is delayed by as much."),
		key("after", settings.Number(0, 60), "0.5", "Seconds by which it shuts late."),
	},
	build: func(s *stage, x series) series {
		rate, known := s.hertz(s.in[1])
		if known {
			scores := func(key string) int { return int(math.Round(s.Float(key) * rate)) }
			x.Wire = x.Then(dsp.Gate(dsp.GateRule{Threshold: float32(s.Float("threshold")), Before: scores("before"), After: scores("after")}), s.in[1].Wire)
		}
		return x
	},
}, {
	name: "tail", doc: "Adds zeros when the input ends, so that later stages finish what they have heard. No event is timed past the input's own end.",
	fields: settings.Fields{key("seconds", settings.Number(0, 60), "1", "How long they last.")},
	build: func(s *stage, x series) series {
		rate, known := s.hertz(x)
		if known {
			x.Wire = x.Then(tensor.Pad(0, pulse.Size(0), pulse.Size(int(math.Round(s.Float("seconds")*rate))), tensor.PadConstant))
		}
		return x
	},
}, {
	name: "fbank", doc: "Gives Kaldi's filter bank: the log mel energies of 25 ms of sound, every 10 ms, with no dither.",
	fields: settings.Fields{
		key("bands", settings.Int(3, 1024), "80", "The number of bands."),
		key("style", settings.Choice("kaldi", "nemo", "whisper"), "kaldi", "Whose [front end](recognisers.md#the-front-end) to follow, which sets the taper, the bands and the logarithm."),
		key("low", settings.Number(0, 1e8), "", "The lowest corner, in Hz. The default is 20 for `kaldi`, and otherwise 0."),
		key("high", settings.Number(1e-6, 1e8), "", "The highest corner, in Hz. The default is half the rate, less 400 for `kaldi`."),
		key("snip_edges", settings.Bool(), "false", "Gives only the frames that lie wholly within the signal. Otherwise its ends are mirrored."),
	},
	build: buildFilterBank,
}, {
	name: "speech_encoder",
	doc: "Runs the streaming encoder or CTC model of a [recogniser](recognisers.md) on the rows of `fbank`. Its metadata gives the window, " +
		"the hop and the caches. The result has a row for each of its frames, timed by their count.",
	fields: settings.Fields{key("file", settings.Text(), required, "The ONNX file, found as that of `model` is.")},
	build:  buildSpeechEncoder,
}}

func buildFilterBank(s *stage, x series) series {
	rate, known := s.hertz(x)
	if !known {
		return series{}
	}
	bank := dsp.FilterBank{Style: dsp.FilterBankStyle(s.Text("style")), Bands: s.Int("bands"), Rate: rate, Snipped: s.Bool("snip_edges")}
	if s.Has("low") {
		bank.Low = new(s.Float("low"))
	}
	if s.Has("high") {
		bank.High = new(s.Float("high"))
	}
	return x.then(dsp.FilterBankFeatures(bank))
}

func buildSpeechEncoder(s *stage, x series) series {
	at, path, found := s.resolve("file")
	if !found {
		return series{}
	}
	layout, err := readEncoderLayout(at, path)
	if s.failed("file", err) || !takesFeatures(s, x, layout) {
		return series{}
	}
	file, err := at.ReadModel(path, onnx.Part{})
	if s.failed("file", err) {
		return series{}
	}
	s.dependsOn(file.Hash())
	windows, opts := layout.windowsOf(x), layout.options
	opts.Shapes = maps.Clone(opts.Shapes)
	opts.Shapes[layout.Inputs[0].Name] = series{Wire: windows}.row()
	body, err := s.loader.compiler.importGraph(file, importer.Body, opts)
	if s.failed("file", err) || s.graph.Err() != nil {
		return series{}
	}
	results := importer.Scan(file, body, opts, 0, windows)
	if s.failed("file", s.graph.Err()) {
		return series{}
	}
	return framesOf(s, series{Wire: results[0].Wire}, layout)
}

// takesFeatures reports what can be seen to differ from the features that the model was trained on.
func takesFeatures(s *stage, x series, layout *encoderLayout) bool {
	source := s.reads[0].part
	switch rate, known := s.hertz(x); {
	case !known:
	case !slices.Equal(x.row(), []int{layout.bands()}) || math.Abs(rate-framesPerSecond) > 1:
		s.fault("from", "found %v at %v Hz in %s; expected rows of [%d] at %d Hz, from an fbank stage", x, rate, source.name, layout.bands(), framesPerSecond)
	case source.kind != nil && source.kind.name == "fbank" && source.Text("style") != string(layout.style):
		s.fault("from", "found the style %s in %s; expected %s, which the model was trained on", source.Text("style"), source.name, layout.style)
	}
	return s.sound
}

// windowsOf cuts features into the model's calls, each a batch of one.
func (e *encoderLayout) windowsOf(features series) *pulse.Wire {
	windows := e.windows().Cut(features.Wire)
	if e.style == dsp.WhisperStyle {
		// Whisper keeps 80 dB below the loudest band of what it is given, and scales that to about ±1.
		g := windows.Graph()
		floor := windows.Then(tensor.Reduce("Max", 1, 2)).Then(tensor.Sub(), g.Scalar(8))
		windows = windows.Then(tensor.Elementwise("Max"), floor).Then(tensor.Add(), g.Scalar(4)).Then(tensor.Mul(), g.Scalar(0.25))
	}
	if e.timeAxis > e.bandAxis {
		windows = windows.Then(tensor.Transpose(0, 2, 1))
	}
	return windows.Then(tensor.Unsqueeze(1))
}

// framesOf lays the results of the calls end to end, with a row for each frame.
func framesOf(s *stage, calls series, layout *encoderLayout) series {
	shape := calls.row()
	if len(shape) != 3 || shape[0] != 1 {
		return s.fault("file", "found a model that gives %v; expected a batch of one, with frames of values", shape)
	}
	frames, width := shape[1], shape[2]
	if layout.style == dsp.NeMoStyle && layout.needsJoiner() {
		calls.Wire, frames, width = calls.Then(tensor.Transpose(0, 1, 3, 2)), width, frames
	}
	if layout.subsampling > 0 && frames*layout.subsampling != layout.hop {
		return s.fault("file", "found a model that gives %d frames for a hop of %d; expected one for every %d, as its metadata says", frames, layout.hop, layout.subsampling)
	}
	s.windows = layout.windows()
	s.windows.Frames = frames
	rows := calls.Then(tensor.Reshape(calls.Shape[0].Times(frames), pulse.Size(width)))
	return series{Wire: timing.FromStart(rows)}
}

// hushed keeps a search from finding tokens in the frames of a speech encoder that can hold none. A beam would
// otherwise begin with a stray word in digital silence. It reports whether the search has any such frames.
func (s *stage) hushed(frames series) (_ series, hushes bool) {
	encoder, least := s.reads[0].part, float32(dsp.BeforeSound)
	if s.Int("beam") > 1 {
		least = dsp.Audible
	}
	if len(s.reads) > 1 || encoder.windows.Frames == 0 || encoder.windows.Extra == 0 && least != dsp.Audible {
		return frames, false
	}
	source := encoder.reads[0]
	s.reads = append(s.reads, source)
	features := s.graph.Source("features", source.signals[source.index].Fact)
	return frames.then(decision.Hush(frames.width(), least), encoder.windows.Audibility(features)), true
}
