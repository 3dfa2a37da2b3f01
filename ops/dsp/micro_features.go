package dsp

import (
	"github.com/pulsed/pulsed/ops/dsp/internal/microfront"
	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// MicroFrontEnd holds the settings of MicroFeatures. microWakeWord's are frames of 480 samples
// every 160 at 16 kHz, and 40 bands from 125 to 7500 Hz.
type MicroFrontEnd struct {
	Size, Hop, Bands int
	// The sample rate and the outer corners of the bands are in Hz.
	Rate, Low, High float64
}

// MicroFeatures is the fixed-point audio front end of TensorFlow Lite Micro. It rounds mono sound
// with a full scale of ±1 to 16 bits, and gives [frames, bands] of noise-reduced, gain-controlled
// log mel levels. Each is that library's count, divided by 25.6.
func MicroFeatures(settings MicroFrontEnd) pulse.Op {
	return opkit.ComposeOnRows("MicroFeatures", func(x *pulse.Wire, row []int) (*pulse.Wire, error) {
		if channels := opkit.Elements(row); channels != 1 {
			return nil, opkit.BadShape("it takes one channel, and has %d", channels)
		}
		config := microfront.Config{Size: settings.Size, Bands: settings.Bands, Rate: settings.Rate, Low: settings.Low, High: settings.High}
		frontEnd, err := microfront.New(config)
		if err != nil {
			return nil, err
		}
		frames := x.Then(tensor.Frames(0, tensor.Framing{Size: settings.Size, Hop: settings.Hop}))
		return frames.Then(&opkit.Stepwise{
			OpName: "MicroFeatures", Parameters: config, Row: pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(settings.Bands)}, StateLen: settings.Bands,
			FixedPoint: true,
			Compute:    func(c *pulse.Call) { frontEnd.Step(c.Out[0].Floats, c.In[0].Floats, c.State[0].Ints) },
		}), nil
	})
}
