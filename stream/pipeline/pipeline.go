// Package pipeline loads what users call a model: a built-in pipeline, a pipeline file, or an .onnx or
// .tflite file. A pipeline joins signal stages, models and decisions into one streaming graph.
// docs/pipelines.md describes its file.
package pipeline

import (
	"context"
	"io/fs"
	"log/slog"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/models"
	"github.com/pulsed/pulsed/stream/pipeline/origin"
	"github.com/pulsed/pulsed/stream/signal"
)

// Options adjust loading. The zero value is ready for use.
type Options struct {
	// ONNX says how a bare .onnx or .tflite file meets a signal. A pipeline states that for each of its models.
	ONNX onnx.Options
	// Part names the tensors at which a bare model is cut.
	Part onnx.Part
	// Rate is the rows per second of a bare model's first input, or 0 if that is not known.
	Rate int
	// Per makes that rate a fraction: Rate rows in Per seconds. Zero means 1.
	Per int
	// Taps names stages of a pipeline to add to its outputs.
	Taps []string
	// Overrides replace settings of a pipeline. Each is "stage.key=value", with the value in YAML.
	Overrides []string
	// Weights chooses among the files of a recogniser's folder: "float" or "int8". The default is float, where the folder has that.
	Weights string
	// Beam is the number of hypotheses that a recogniser's search keeps. The default is 1, or 4 with Hotwords.
	Beam int
	// Hotwords and Phrases name files of words for a recogniser to favour, and of phrases for its output "phrases".
	Hotwords, Phrases string
	// Store says where models and lexicons are looked for, and how they are downloaded.
	Store models.Store
	// FS, if set, is read in place of the disk. It suits a pipeline embedded in a program. A published
	// model that it lacks, as <model>/<file> beside the pipeline or at the root for a built-in one, comes from Store.
	FS fs.FS
	// Logger, if set, receives warnings.
	Logger *slog.Logger

	keepPulsed func(*pulse.Graph)
	progress   bool
}

// RateOf returns the options' Rate and Per as one value.
func RateOf(o Options) signal.Rate { return signal.NewRate(int64(o.Rate), int64(o.Per)) }

// Pipeline is a compiled model, with what is known of the signals at its ports.
type Pipeline struct {
	Name  string
	Model *pulse.Model
	// Graph is the typed graph that Model was compiled from. That of a large model has given up its weights,
	// and reads them from the file again if it is evaluated or compiled; see pulse.Unloader.
	Graph *pulse.Graph
	// File is set if the reference was a bare model, which keeps its own ports and layout.
	// The ports of a pipeline are time-major.
	File *onnx.File
	// Inputs and Columns have an entry for each of Model.Inputs. Columns holds the CSV columns that
	// the input is read from, or nil if none are declared.
	Inputs  []stream.Input
	Columns [][]string
	// Outputs has an entry for each of Model.Outputs.
	Outputs []Output

	channelNames map[int][]string
	tails        []string
}

// Tails names the stages that add silence when the input ends. It counts in a port's Lookahead, but delays nothing.
func Tails(p *Pipeline) []string { return p.tails }

// Output describes the signal at one output.
type Output struct {
	// Rate is in rows per second. It is 0 for events, and if the input's rate is not known.
	Rate float64
	// Audio is set if the rows are samples of sound.
	Audio bool
	// Classes is set for the label or the scores of a classifier.
	Classes *Classes
}

// Load compiles what ref names: a built-in pipeline, a pipeline file, an .onnx or .tflite file, a folder that
// holds one of those or a speech recogniser, or a URL. The error for a pipeline file lists all its faults.
func Load(ctx context.Context, ref string, opts Options) (p *Pipeline, err error) {
	defer fault.Recover(&err)
	at, path, err := origin.Locate(ctx, ref, opts.Store, opts.FS)
	if err != nil {
		return nil, err
	}
	return LoadFrom(ctx, at, path, opts)
}

// LoadFrom is Load for a reference that has been located already.
func LoadFrom(ctx context.Context, at origin.Origin, path string, opts Options) (p *Pipeline, err error) {
	defer fault.Recover(&err)
	if !origin.IsPipeline(path) {
		file, err := ReadBare(at, path, opts)
		if err != nil {
			return nil, err
		}
		return FromONNX(origin.Stem(path), file, opts)
	}
	p, err = loadFile(ctx, at, path, opts)
	if err != nil {
		return nil, err
	}
	p.deriveRates()
	return p, nil
}

// deriveRates gives every port the rate that follows from the first input's.
func (p *Pipeline) deriveRates() {
	rate := stream.RateOf(p.Inputs[0])
	for i, port := range p.Model.Inputs() {
		if port.Per > 0 {
			own := rate.Times(port.Rows, port.Per)
			p.Inputs[i].Rate, p.Inputs[i].Per = own.Count, own.Per
		}
	}
	for i, port := range p.Model.Outputs() {
		if port.Per > 0 && port.Type != pulse.Events {
			p.Outputs[i].Rate = rate.Times(port.Rows, port.Per).Hertz()
		}
	}
}
