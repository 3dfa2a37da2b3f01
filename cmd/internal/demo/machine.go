package demo

import (
	"math"
	"math/rand/v2"
)

const (
	rate     = 2000
	channels = 2
	// hop is the frames in one message, and in one step of either detector: 20 ms.
	hop = 40
	// seconds is the length of the demo that ends. In the other, a fault lasts as long, and so does its absence.
	seconds = 4
)

// A machine is a shaft with a radial and an axial accelerometer. Its signal is of the kind that
// tools/train_vibration.py trains on.
type machine struct {
	name string
	// shaft is in turns per second.
	shaft float64
	// fault, unless it is empty, sets in at onset seconds.
	fault string
	onset float64
}

var machines = []machine{
	{name: "fan", shaft: 24, fault: "imbalance", onset: 0.8},
	{name: "pump", shaft: 29.5, fault: "bearing", onset: 1.7},
	{name: "mixer", shaft: 22, fault: "misalignment", onset: 2.6},
	{name: "winch", shaft: 33}, // It sorts last, so that the live page opens on a machine with a fault.
}

// frames returns the interleaved accelerations of one message.
func (m machine) frames(message int64, random *rand.Rand) (samples []float32) {
	for frame := message * hop; frame < (message+1)*hop; frame++ {
		t := float64(frame) / rate
		strength := func(fault string, size float64) float64 {
			if fault == m.fault && t >= m.onset && math.Mod(t-m.onset, 2*seconds) < seconds {
				return size
			}
			return 0
		}
		turns := m.shaft * t
		once, twice := math.Sin(2*math.Pi*turns), math.Sin(2*math.Pi*(2*turns+0.3))
		// A damaged bearing is struck 3.6 times a turn, and rings after each blow.
		sinceBlow := math.Mod(3.6*turns, 1) / (3.6 * m.shaft)
		ringing := strength("bearing", 1.2) * math.Exp(-400*sinceBlow) * math.Sin(2*math.Pi*650*sinceBlow)
		skew := strength("misalignment", 0.6) * twice

		radial := (0.2+strength("imbalance", 0.8))*once + skew + ringing
		axial := 0.05*once + 0.7*skew + 0.3*ringing
		samples = append(samples, float32(radial+0.1*random.NormFloat64()), float32(axial+0.1*random.NormFloat64()))
	}
	return samples
}
