package pipeline

import (
	"cmp"

	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/dsp"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/internal/settings"
)

var microFeaturesStage = &stageKind{
	name: "micro_features",
	doc: "Gives the features of TensorFlow Lite Micro's fixed-point audio front end: mel bands with noise reduction, gain control and a logarithm. " +
		"It takes one channel with a full scale of ±1. Each value is that library's count divided by 25.6. The defaults are microWakeWord's.",
	fields: settings.Fields{
		key("size", settings.Int(32, 2048), "", "Samples in a frame. The default is 30 ms."),
		key("hop", settings.Int(1, maxFrame), "", "Samples from one frame to the next. The default is 10 ms."),
		key("bands", settings.Int(1, 1024), "40", "The number of bands."),
		key("low", settings.Number(0, 1e8), "125", "The lowest corner, in Hz."),
		key("high", settings.Number(1e-6, 1e8), "7500", "The highest corner, in Hz."),
	},
	build: func(s *stage, x series) series {
		rate, known := s.hertz(x)
		if !known {
			return series{}
		}
		samples := func(key string, milliseconds float64) int { return cmp.Or(s.Int(key), int(milliseconds*rate/1000)) }
		return x.then(dsp.MicroFeatures(dsp.MicroFrontEnd{
			Size: samples("size", 30), Hop: samples("hop", 10), Bands: s.Int("bands"), Rate: rate, Low: s.Float("low"), High: s.Float("high"),
		}))
	},
}

var (
	wakeCutoff = settings.Number(0, 1)
	wakeWindow = settings.Int(1, decision.MaxWakeWindow)
)

var wakeWordsStage = decisionStage("wake_words",
	"Emits a `trigger` event when the sliding mean of a score passes its cutoff, [by ESPHome's rule](decisions.md#wake-words).", settings.Fields{
		key("manifests", settings.OneOrMore(settings.Text()), "", "A microWakeWord manifest for each score, which gives its cutoff and window."),
		key("cutoff", settings.OneOrMore(wakeCutoff), "", "What the mean must exceed: one number, or one for each score. It is required without `manifests`."),
		key("window", settings.OneOrMore(wakeWindow), "", "The scores in the mean: one number, or one for each score. Without `manifests` the default is 1."),
		key("warm_up", seconds, "0", "The seconds of scores below the cutoff that come before a label's first trigger."),
		key("cool_off", seconds, "1", "Those that come between two of its triggers."),
	}, checkWakeWords, buildWakeWords)

func checkWakeWords(s *stage) {
	if s.sound && !s.Has("cutoff") && !s.Has("manifests") {
		s.fault("", "found neither cutoff nor manifests; expected one of them")
	}
	for _, ref := range s.Node("manifests").List() {
		s.manifests = append(s.manifests, s.readManifest(ref))
	}
}

func buildWakeWords(s *stage, base decision.TimeBase, labels []string) pulse.Op {
	rule := decision.WakeRule{WarmUp: s.Float("warm_up"), CoolOff: s.Float("cool_off")}
	for _, m := range s.manifests {
		rule.Cutoffs, rule.Windows = append(rule.Cutoffs, m.cutoff), append(rule.Windows, m.window)
	}
	if s.Has("cutoff") {
		rule.Cutoffs = settings.Numbers[float64](s.Node("cutoff"))
	}
	if s.Has("window") {
		rule.Windows = settings.Numbers[int](s.Node("window"))
	} else if !s.Has("manifests") {
		rule.Windows = []int{1}
	}
	for _, key := range []string{"manifests", "cutoff", "window"} {
		if given := len(s.Node(key).List()); s.Has(key) && given != len(labels) && (given != 1 || key == "manifests") {
			s.fault(key, "found %d; expected one for each of the %d scores", given, len(labels))
		}
	}
	return decision.WakeWords(base, labels, rule)
}

// readManifest returns nil once it has reported a fault.
func (s *stage) readManifest(ref *settings.Node) *manifest {
	at, path, found := s.resolveNode("manifests", ref)
	if !found {
		return nil
	}
	root, err := readSettings(at, path, &s.loader.faults)
	if s.failed("manifests", err) {
		return nil
	}
	m := checkManifest(root, &s.loader.faults)
	s.sound = s.sound && m != nil
	return m
}
