package demo

import (
	"context"
	"embed"

	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/dsp"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/pipeline"
)

//go:embed vibration.yaml vibration.onnx
var bundled embed.FS

// Trained loads the bundled model, which tools/train_vibration.py trains on generated signals.
func Trained(ctx context.Context) (*pipeline.Pipeline, error) {
	return pipeline.Load(ctx, "vibration.yaml", pipeline.Options{FS: bundled})
}

// Built returns a detector with no trained weights, written with the graph builder. It watches the
// level in two bands: a shaft shakes at low frequencies, and a damaged bearing rings at high ones.
func Built() (*pipeline.Pipeline, error) {
	g := pulse.NewGraph()
	vibration := g.Source("vibration", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time, channels)})

	// level is the root mean square in a band over the last 5 hops, as a share of its limit.
	level := func(band string, cutoff float64, limit float32) *pulse.Wire {
		section, err := dsp.DesignBiquad(band, cutoff, 0.707, rate)
		if err != nil {
			return g.Fail(err)
		}
		x := vibration.Then(dsp.Biquads(section))
		x.Then(tensor.Mul(), x)
		g.Chain(tensor.Reduce("Sum", 1))
		g.Chain(tensor.Frames(0, tensor.Framing{Size: 5 * hop, Hop: hop, Padded: true}))
		g.Chain(tensor.Reduce("Mean", 1))
		g.Chain(tensor.Squeeze(1))
		g.Chain(tensor.Elementwise("Sqrt"))
		return g.Chain(tensor.Div(), g.Scalar(limit))
	}
	levels := g.Add(tensor.Concat(1), level("lowpass", 100, 0.35), level("highpass", 400, 0.2))
	g.Output("levels", levels)
	g.Output("alarms", levels.Then(decision.Segments(decision.TimeBase{Rate: rate}, []string{"shaking", "ringing"}, decision.SegmentRule{On: 1, Off: 0.8})))

	model, err := ops.Compile(g)
	return &pipeline.Pipeline{Name: "bands", Model: model, Graph: g, Inputs: []stream.Input{{Rate: rate}}}, err
}
