package dsp

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/dsp/window"

	"github.com/pulsed/pulsed/ops/internal/opkit"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// Taper is a window function. The zero value leaves a frame as it is.
type Taper struct {
	// Name is rectangular, hann, sqrt-hann, hamming, blackman, blackman-harris, nuttall, flat-top, triangular or vorbis.
	Name string
	// Symmetric makes the last value equal the first, as in NumPy. Otherwise the taper is periodic, as in PyTorch.
	// Vorbis has one form, which is sampled between the steps.
	Symmetric bool
}

var tapers = map[string]func([]float64) []float64{
	"rectangular":     window.Rectangular,
	"hann":            window.Hann,
	"sqrt-hann":       window.Sine,
	"hamming":         window.Hamming,
	"blackman":        window.Blackman,
	"blackman-harris": window.BlackmanHarris,
	"nuttall":         window.Nuttall,
	"flat-top":        window.FlatTop,
	"triangular":      window.Triangular,
	"vorbis":          vorbis,
}

// vorbis is the window of that codec, and of RNNoise and DeepFilterNet. Its squares sum to 1 where frames overlap by half.
func vorbis(values []float64) []float64 {
	for i := range values {
		sine := math.Sin(math.Pi * (float64(i) + 0.5) / float64(len(values)))
		values[i] *= math.Sin(math.Pi / 2 * sine * sine)
	}
	return values
}

// Tapered multiplies each frame of [T, size] or [T, size, channels] by a taper.
func Tapered(t Taper) pulse.Op {
	return opkit.ComposeOnRows("Tapered", func(x *pulse.Wire, row []int) (*pulse.Wire, error) {
		if len(row) == 0 {
			return nil, opkit.BadShape("it takes frames, [T, size] or [T, size, channels]")
		}
		values, err := t.values(row[0])
		if err != nil {
			return nil, err
		}
		return scaleAlong(x, 1, values), nil
	})
}

func (t Taper) values(size int) ([]float64, error) {
	shape, known := tapers[cmp.Or(t.Name, "rectangular")]
	switch {
	case !known:
		return nil, opkit.UnknownVariant("taper", t.Name, tapers)
	case size == 1:
		return []float64{1}, nil
	case t.Symmetric || t.Name == "vorbis":
		return shape(slices.Repeat([]float64{1}, size)), nil
	}
	return shape(slices.Repeat([]float64{1}, size+1))[:size], nil
}

// scaleAlong multiplies the places along an axis by one factor each.
func scaleAlong(x *pulse.Wire, axis int, factors []float64) *pulse.Wire {
	if !slices.ContainsFunc(factors, func(f float64) bool { return f != 1 }) {
		return x
	}
	shape := slices.Repeat([]int{1}, len(x.Shape)-axis)
	shape[0] = len(factors)
	return x.Then(tensor.Mul(), constantFor(x, factors, shape...))
}
