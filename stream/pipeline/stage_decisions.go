package pipeline

import (
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/internal/settings"
	"github.com/pulsed/pulsed/stream/lexicon"
)

var seconds = settings.Number(0, 1e9)

// decisionStage declares a stage that turns scores into events. Several signals are joined first.
func decisionStage(name, doc string, fields settings.Fields, check func(*stage), op func(s *stage, base decision.TimeBase, labels []string) pulse.Op) *stageKind {
	// These decide what the state of a search means.
	structure := []string{"blank", "beam", "tokens_per_frame"}
	tunable := slices.DeleteFunc(append(fields.Keys(), "labels", "labels_file", "time_offset"), func(key string) bool { return slices.Contains(structure, key) })
	return &stageKind{
		name: name, doc: doc, most: maxSignals, check: check, tunable: tunable, later: []string{"rule"},
		fields: append(settings.Fields{
			key("labels", settings.OneOrMore(settings.Text()), "", "A name for each score. The default is a classifier's own classes or, for a signal of one score, its stage's name."),
			key("labels_file", settings.Text(), "", "A file of those names, in any form of [token list](lexicon.md#token-lists)."),
			key("time_offset", settings.Number(-1e9, 1e9), "0", "Seconds added to the time of each event."),
		}, fields...),
		build: func(s *stage, _ series) series {
			s.labelsAsScores()
			x := s.joined()
			if !s.sound {
				return series{}
			}
			base, labels := s.timeBase(), labelsOf(s, x.channels, x.width(), s.from[0].Text)
			if !s.sound {
				return series{}
			}
			if x.Type != pulse.Float32 {
				x.Wire = x.Then(tensor.Cast(pulse.Float32))
			}
			if name == "ctc" {
				x, _ = s.hushed(x)
			}
			return x.then(op(s, base, labels))
		},
	}
}

func (s *stage) timeBase() decision.TimeBase {
	return decision.TimeBase{Rate: s.loader.ticksPerSecond, Offset: s.Float("time_offset"), Like: s.upstream(0)}
}

// labelsOf returns a name for each of the scores that a maker gives. They are the given ones, unless a key says otherwise.
func labelsOf(s *stage, labels []string, scores int, maker string) []string {
	source := "labels"
	switch {
	case s.Has("labels") && s.Has("labels_file"):
		s.fault("labels_file", "found it with labels; expected one of them")
		return nil
	case s.Has("labels"):
		labels = s.Node("labels").Texts()
	case s.Has("labels_file"):
		source = "labels_file"
		at, path, found := s.resolveData(source, s.Node(source))
		if !found {
			return nil
		}
		var err error
		labels, err = at.ReadTokens(path)
		if s.failed(source, err) {
			return nil
		}
		s.dependsOn(labels)
		labels = withoutSpareTokens(labels, scores)
	}
	if len(labels) != scores {
		s.fault(source, "found %d labels; expected one for each of the %d scores in %s", len(labels), scores, maker)
	} else if !s.Has(source) {
		s.dependsOn(labels)
	}
	return labels
}

var decisionStages = []*stageKind{
	decisionStage("segments", "Emits `start` and `end` events around each stretch where a score is high.", settings.Fields{
		key("threshold", settings.AnyNumber(), "0.5", "The score at which a segment starts."),
		key("release", settings.AnyNumber(), "", "The score below which it stops. The default is `threshold` or, under the rule `silero`, 0.15 less but at least 0.01."),
		key("min_duration", seconds, "0", "Segments shorter than so many seconds are dropped."),
		key("min_silence", seconds, "0", "Gaps shorter than so many seconds are bridged."),
		key("padding", seconds, "0", "Seconds added at both ends."),
		key("rule", settings.Choice("gaps", "silero"), "gaps", "`silero` applies these settings as Silero's `get_speech_timestamps` does."),
	}, func(s *stage) {
		if s.sound && s.Has("release") && s.Float("release") > s.Float("threshold") {
			s.fault("release", "found %s; expected at most the threshold, %s", s.Text("release"), s.Text("threshold"))
		}
	}, func(s *stage, base decision.TimeBase, labels []string) pulse.Op {
		return decision.Segments(base, labels, decision.SegmentRule{
			On: float32(s.Float("threshold")), Off: float32(s.Float("release")), DeriveOff: !s.Has("release"),
			MinDuration: s.Float("min_duration"), MinSilence: s.Float("min_silence"), Padding: s.Float("padding"),
			Silero: s.Text("rule") == "silero",
		})
	}),
	decisionStage("triggers", "Emits a `trigger` event when a score rises to the threshold. One that stays high fires once.", settings.Fields{
		key("threshold", settings.AnyNumber(), "0.5", "The score that fires."),
		key("refractory", seconds, "0", "The least seconds between two triggers of one label."),
	}, nil, func(s *stage, base decision.TimeBase, labels []string) pulse.Op {
		return decision.Triggers(base, labels, decision.TriggerRule{Threshold: float32(s.Float("threshold")), Refractory: s.Float("refractory")})
	}),
	wakeWordsStage,
	decisionStage("classify", "Follows the highest smoothed score. When the lead changes, it emits `end` for the old label and `start` for the new.", settings.Fields{
		key("smoothing", seconds, "0", "The time constant, in seconds, of an exponential mean of each score."),
		key("threshold", settings.AnyNumber(), "0", "The least smoothed score with which a label can lead. 0 is none."),
		key("background", settings.OneOrMore(settings.Text()), "", "Labels that get no events."),
	}, nil, func(s *stage, base decision.TimeBase, labels []string) pulse.Op {
		rule := decision.ClassRule{Smoothing: s.Float("smoothing"), Threshold: float32(s.Float("threshold")), Background: s.Node("background").Texts()}
		for _, name := range rule.Background {
			if !slices.Contains(labels, name) {
				s.fault("background", "found %q; expected one of the labels, nearest first: %s", name, fault.Alternatives(name, labels))
			}
		}
		return decision.Classify(base, labels, rule)
	}),
	ctcStage,
	transducerStage,
	captionsStage, spokenPhrasesStage,
	{
		name: "phrases", events: true,
		doc: "Emits a `phrase` event for each phrase of a [lexicon](lexicon.md) that the events of `ctc`, `classify` or `triggers` spell.",
		fields: settings.Fields{
			key("file", settings.Text(), required, "The lexicon: a file of `phrase,frequency` lines, a folder that holds `ngram.txt`, or a URL."),
			key("fold_case", settings.Bool(), "false", "Ignores letter case."),
			key("max_matches", settings.Int(1, 4096), "128", "The most phrases in one span."),
			key("span", settings.Int(1, 1<<30), "128", "The tokens in a span."),
		},
		build: buildPhrases,
	}, {
		name: "merge", events: true, least: 2, most: maxSignals, doc: "Joins events of one rate. Within a step they keep the order of `from`.",
		build: func(s *stage, x series) series {
			var others []*pulse.Wire
			for _, other := range s.in[1:] {
				others = append(others, other.Wire)
			}
			return x.then(decision.MergeEvents(), others...)
		},
	},
}

func buildPhrases(s *stage, x series) series {
	at, path, found := s.resolveData("file", s.Node("file"))
	if !found {
		return series{}
	}
	phrases, err := at.ReadLexicon(path, x.Labels, lexicon.Options{FoldCase: s.Bool("fold_case")})
	if s.failed("file", err) {
		return series{}
	}
	for _, warning := range phrases.Warnings() {
		s.loader.logger.Warn(warning, "stage", s.name)
	}
	list := decision.PhraseList{Tokens: phrases.Spellings(), MaxMatches: s.Int("max_matches"), Span: s.Int("span")}
	for id := 1; id <= phrases.Len(); id++ {
		list.Texts = append(list.Texts, phrases.Phrase(id))
	}
	s.dependsOn(list.Texts)
	s.spelling = fmt.Sprint(list.Tokens)
	return x.then(decision.Phrases(list))
}
