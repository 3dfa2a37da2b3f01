package pipeline

import (
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/dsp"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
	"github.com/pulsed/pulsed/stream/internal/settings"
	"github.com/pulsed/pulsed/stream/pipeline/origin"
)

const required = settings.Required

var key = settings.Key

// A stageKind is the one declaration of a type of stage. Validation, the JSON Schema and the
// reference in docs/reference/stages.md all follow from it.
type stageKind struct {
	name, doc string
	// least and most bound the number of signals that it reads. Zero means one.
	least, most int
	// events is set if it reads events, and not rows of numbers.
	events bool
	fields settings.Fields
	// tunable lists the keys that are the model's settings. The others are its structure.
	tunable []string
	// later lists the keys that Pulsed's first version lacked, and with which its streams still resume.
	later []string
	// check, if set, looks for the faults that do not depend on the stage's inputs. It runs even if
	// other settings are at fault.
	check func(s *stage)
	// build returns the stage's output, or reports faults.
	build func(s *stage, x series) series
}

var stageGroups = []struct {
	title string
	kinds []*stageKind
}{
	{"Models", []*stageKind{&modelStage, &builtinStage}},
	{"Shaping", shapingStages},
	{"Filters", filterStages},
	{"Sensors", []*stageKind{formulaStage, statisticsStage, reconstructionStage}},
	{"Spectra", append(spectrumStages, microFeaturesStage)},
	{"Speech", speechStages},
	{"Decisions", decisionStages},
}

var stageKinds = func() map[string]*stageKind {
	kinds := map[string]*stageKind{}
	for _, group := range stageGroups {
		for _, kind := range group.kinds {
			kinds[kind.name] = kind
		}
	}
	return kinds
}()

var fromField = key("from", settings.OneOrMore(settings.Text()), "", "The inputs or stages to read. The default is the stage above, or the first input.")

func (k *stageKind) allFields() settings.Fields {
	return append(settings.Fields{fromField}, k.fields...)
}

// built is what became of a part.
type built struct {
	// graph holds the stage alone, so that a fault in it leaves the others to be checked.
	graph *pulse.Graph
	// signals is nil if the part, or one that it reads, is at fault.
	signals []series
	reads   []link
	// contents stands for the files that the stage has read, in place of their paths.
	contents string
	// spelling stands for what the stage has made of another's labels. Unlike those, it is structure.
	spelling string
	// windows is set for a speech encoder.
	windows dsp.EncoderWindows
}

// A link is one of a part's signals.
type link struct {
	*part
	index int
}

// A stage is a part while it is built.
type stage struct {
	*part
	loader *loader
	in     []series
	// further holds the outputs after the one that build returns.
	further []series
	file    *onnx.File
	// manifests are those of a wake_words stage.
	manifests []*manifest
	// arrays holds the files that values of `set` name.
	arrays map[*settings.Node]*pulse.Tensor
}

// fault reports a setting that does not fit, or the stage itself if key is empty.
func (s *stage) fault(key, format string, args ...any) series {
	s.failed(key, fault.New(fault.BadPipeline, format, args...))
	return series{}
}

// failed reports err, if there is one.
func (s *stage) failed(key string, err error) bool {
	if err != nil {
		subject := s.name
		if s.Has(key) {
			subject += "." + key
		}
		s.sound = false
		s.loader.faults.AddError(s.Node(key).Place, subject, err)
	}
	return err != nil
}

// rate returns a signal's rows per second.
func (s *stage) rate(x series) float64 {
	rows, per := sym.Rate(x.Shape[0])
	return float64(s.loader.ticks.Count) * float64(rows) / float64(per*int64(max(s.loader.ticks.Per, 1)))
}

// hertz is rate for a stage whose result would be wrong at an assumed one.
func (s *stage) hertz(x series) (float64, bool) {
	first := s.loader.inputs[0]
	if !first.Has("rate") {
		s.fault("", "found no rate on the input %s; expected one, which a %s stage needs", first.name, s.kind.name)
	}
	return s.rate(x), first.Has("rate")
}

// rowsIn converts a setting in samples of the first input into rows of x.
func (s *stage) rowsIn(key string, x series) int {
	rows, per := sym.Rate(x.Shape[0])
	samples, _ := sym.Rate(s.loader.inputs[0].signals[0].Shape[0])
	total, hop := int64(s.Float(key))*rows, per*samples
	if total%hop != 0 || total/hop > 1<<31-1 {
		s.fault(key, "found %s; expected a multiple of %v, the samples in one of this stage's steps", s.Text(key), float64(hop)/float64(rows))
	}
	return int(total / hop)
}

// constant returns a setting of one number, or of one for each value on the last axis of x.
func (s *stage) constant(key string, x series) *pulse.Wire {
	values, channels := settings.Numbers[float32](s.Node(key)), x.channelCount()
	if len(values) != 1 && len(values) != channels {
		s.fault(key, "found %d numbers; expected one, or one for each of the %d channels", len(values), channels)
	}
	return s.graph.Const(pulse.Floats(values))
}

func (s series) channelCount() int { return slices.Concat([]int{1}, s.row())[len(s.row())] }

// resolve finds the file that a setting names. One from a flag is relative to the working folder.
func (s *stage) resolve(key string) (origin.Origin, string, bool) {
	return s.resolveNode(key, s.Node(key))
}

// resolveNode is resolve for one of a setting's files.
func (s *stage) resolveNode(key string, ref *settings.Node) (origin.Origin, string, bool) {
	at, path, err := s.originOf(ref).Resolve(s.loader.ctx, ref.Text)
	return at, path, !s.failed(key, err)
}

// resolveData is resolveNode for a file that is no model.
func (s *stage) resolveData(key string, ref *settings.Node) (origin.Origin, string, bool) {
	at, path, err := s.originOf(ref).ResolveData(s.loader.ctx, ref.Text)
	return at, path, !s.failed(key, err)
}

func (s *stage) originOf(ref *settings.Node) origin.Origin {
	if ref.Line == 0 {
		return s.loader.origin.OfOption(ref.Text)
	}
	return s.loader.origin
}

// dependsOn adds what was read from a file to the pipeline's identity.
func (s *stage) dependsOn(contents any) { s.contents += fmt.Sprintf("%q", contents) }
