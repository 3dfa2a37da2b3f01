// Package servicetest holds the models and signals that the service's tests share.
package servicetest

import (
	"math/rand/v2"

	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/signal"
)

// Rate and Hop are those of Meter.
const Rate, Hop = 16000, 16

// Audio declares the input of Meter.
func Audio() []stream.Input { return []stream.Input{{Rate: Rate, Audio: true}} }

// Meter returns a model of mono audio with the outputs "level", of two values a hop, and the events
// "loud". It looks ahead, and keeps a running sum, so that any sample lost or repeated shows for good.
// Each gain gives another model.
func Meter(gain float32) *pulse.Model { return MeterLoudAt(gain, 8) }

// MeterLoudAt is Meter with another threshold, which leaves it the same model.
func MeterLoudAt(gain, threshold float32) *pulse.Model {
	random := rand.New(rand.NewPCG(1, 2))
	weights := make([]float32, 2*3*Hop)
	for i := range weights {
		weights[i] = gain * float32(random.NormFloat64())
	}
	g := pulse.NewGraph()
	g.Source("audio", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(1, 1, pulse.Time)})
	g.Chain(tensor.Conv(tensor.Geometry{Strides: []int{Hop}, Pads: []int{Hop, 2*Hop - 1}}, 1), g.Const(pulse.Floats(weights, 2, 1, 3*Hop)))
	g.Chain(tensor.Squeeze(0))
	rows := g.Chain(tensor.Transpose(1, 0))
	g.Output("level", rows.Then(tensor.CumSum(0, false, false)))
	g.Output("loud", rows.Then(decision.Segments(decision.TimeBase{Rate: Rate}, []string{"low", "high"}, decision.SegmentRule{On: threshold, Off: threshold / 2})))
	return compile(g)
}

// Difference returns a model with the inputs "left" and "right" of one channel, and the named output,
// which is left minus right.
func Difference(output string) *pulse.Model {
	g := pulse.NewGraph()
	fact := pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time, 1)}
	left, right := g.Source("left", fact), g.Source("right", fact)
	g.Output(output, left.Then(tensor.Sub(), right))
	return compile(g)
}

func compile(g *pulse.Graph) *pulse.Model {
	model, err := ops.Compile(g)
	if err != nil {
		panic(err)
	}
	return model
}

// Noise returns so many samples of s16le noise, which depend only on the seed.
func Noise(seed uint64, samples int) []byte {
	random, data := rand.New(rand.NewPCG(seed, 3)), make([]byte, 2*samples)
	for i := range data {
		data[i] = byte(random.Uint32())
	}
	return data
}

// Decode returns the samples in mono PCM.
func Decode(encoding signal.Encoding, data []byte) []float32 {
	decoder, err := signal.NewDecoder(signal.Format{Encoding: encoding})
	if err != nil {
		panic(err)
	}
	return decoder.Decode(nil, data)
}

// Run returns a model's first output for a signal, straight from the engine. Without flush it stops
// where a live stream would.
func Run(model *pulse.Model, samples []float32, flush bool) (values []float32) {
	s := model.Open(func(out pulse.Output) {
		if out.Port == 0 {
			values = append(values, out.Floats...)
		}
	})
	err := s.Write(samples)
	if err == nil && flush {
		err = s.Flush()
	}
	if err != nil {
		panic(err)
	}
	return values
}

// Cut splits data at random bytes, into pieces of at most so many.
func Cut(random *rand.Rand, data []byte, most int) (pieces [][]byte) {
	for len(data) > 0 {
		n := min(1+random.IntN(most), len(data))
		pieces, data = append(pieces, data[:n]), data[n:]
	}
	return pieces
}
