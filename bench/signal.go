package bench

import (
	"math"
	"math/rand/v2"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/pipeline"
)

// Signal holds time-major rows for each input of a model. Streams play it in a loop.
type Signal []*pulse.Tensor

// Synthesize makes a signal for p that is the same on every run: speech-like sound for audio,
// drifting noise for other floats, and 0 or 1 for integers, which suits any index or mask.
func Synthesize(p *pipeline.Pipeline) Signal {
	const values, fewestRows = 1 << 17, 64
	ports := p.Model.Inputs()
	unit := unitRows(ports)
	length := (max(values/ports[0].Width(), fewestRows) + unit - 1) / unit * unit
	random := rand.New(rand.NewPCG(1, 2))
	signal := make(Signal, len(ports))
	for i, port := range ports {
		x := pulse.NewTensor(port.Type, rowsAt(&port, length), port.Width())
		switch input := p.Inputs[i]; {
		case port.Type != pulse.Float32:
			for j := range x.Ints {
				x.Ints[j] = random.Int64N(2)
			}
		case input.Audio && input.Rate > 0 && port.Width() == 1:
			babble(x.Floats, stream.RateOf(input).Hertz(), random)
		default:
			drift(x.Floats, port.Width(), random)
		}
		signal[i] = x
	}
	return signal
}

// babble writes syllables of a gliding voice over a noise floor.
func babble(samples []float32, rate float64, random *rand.Rand) {
	var phase float64
	for i := range samples {
		t := float64(i) / rate
		phase += 2 * math.Pi * (140 + 40*math.Sin(4.1*t)) / rate
		var voice float64
		for harmonic := 1.0; harmonic <= 8; harmonic++ {
			voice += math.Sin(harmonic*phase) / harmonic * (1 + 0.8*math.Sin(harmonic+9*t))
		}
		loudness := max(0, math.Sin(2*math.Pi*3*t)) * max(0, 0.5+math.Sin(2*t))
		samples[i] = float32(0.1*loudness*voice + 0.003*random.NormFloat64())
	}
}

// drift writes noise of unit variance, in which each channel is correlated in time.
func drift(values []float32, width int, random *rand.Rand) {
	for i := range values {
		values[i] = float32(random.NormFloat64())
		if i >= width {
			values[i] = 0.8*values[i-width] + 0.6*values[i]
		}
	}
}

// rowsAt returns the rows of an input that go with so many of the first.
func rowsAt(port *pulse.Port, firstRows int) int {
	if port.Rows == port.Per {
		return firstRows
	}
	return int(int64(firstRows) * port.Rows / port.Per)
}

// unitRows returns the fewest rows of the first input that go with whole rows of every other.
func unitRows(ports []pulse.Port) int {
	unit := int64(1)
	for _, port := range ports {
		for step := unit; unit*port.Rows%port.Per != 0; {
			unit += step
		}
	}
	return int(unit)
}

// length returns the rows of the first input for which every input has rows, in whole units.
func (s Signal) length(ports []pulse.Port) int {
	length := int64(math.MaxInt32)
	for i, port := range ports {
		length = min(length, int64(s[i].Len()/port.Width())*port.Per/port.Rows)
	}
	return int(length) - int(length)%unitRows(ports)
}

// A tape is a signal whose start is repeated after its end, so that every pulse is one slice.
type tape struct {
	tracks       []track
	length, unit int
}

// A track holds one input as the plan does: in 4-byte words, two for an integer.
type track struct {
	pulse.Port
	words    []float32
	rowWords int
}

func newTape(signal Signal, ports []pulse.Port, pulseRows int) *tape {
	t := &tape{length: signal.length(ports), unit: unitRows(ports)}
	for i, port := range ports {
		once, rowWords := signal[i].Floats, port.Width()
		size := rowsAt(&port, t.length+pulseRows) * rowWords
		var words []float32
		if port.Type == pulse.Float32 {
			words = make([]float32, size)
		} else {
			once, words, rowWords = plan.Words(signal[i].Ints), plan.Words(make([]int64, size)), 2*rowWords
		}
		once = once[:rowsAt(&port, t.length)*rowWords]
		for rest := words; len(rest) > 0; {
			rest = rest[copy(rest, once):]
		}
		t.tracks = append(t.tracks, track{port, words, rowWords})
	}
	return t
}

// cut returns the words that go with rows from up to to of the first input.
func (t *track) cut(from, to int) []float32 {
	return t.words[rowsAt(&t.Port, from)*t.rowWords : rowsAt(&t.Port, to)*t.rowWords]
}

func (t *tape) erase() {
	for _, track := range t.tracks {
		clear(track.words)
	}
}
