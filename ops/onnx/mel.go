package onnx

import (
	"math"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/pulse"
)

// importMelWeightMatrix makes triangles whose corners are rounded down to whole bins, as ONNX defines them.
func importMelWeightMatrix(n *node) *pulse.Wire {
	number := func(i int) float64 { return listing(n, realsOf(n.constant(i)), 1)[0] }
	bands, size, rate, low, high := number(0), number(1), number(2), number(3), number(4)
	bins := math.Floor(size/2) + 1
	binOf := func(hertz float64) float64 { return math.Floor((size + 1) * hertz / rate) }
	if !(bands >= 1 && size >= 1 && rate >= 1 && bands*bins <= limit.RowElements) {
		n.fail(fault.BadShape, "it has %g bands of a transform of %g points at %g Hz", bands, size, rate)
	} else if !(low >= 0 && low <= high && binOf(high) < bins) {
		n.fail(fault.BadShape, "its bands, from %g to %g Hz, do not lie between 0 and half the rate of %g Hz", low, high, rate)
	} else if low > 0 && math.Mod((size+1)*low, rate) == 0 {
		n.fail(fault.Unsupported, "its lower edge of %g Hz lies just between two bins, where runtimes differ by their rounding; move it a little", low)
	}
	melOf := func(hertz float64) float64 { return 2595 * math.Log10(1+hertz/700) }
	corners := make([]int, int(bands)+2)
	spacing := (melOf(high) - melOf(low)) / float64(len(corners))
	for i := range corners {
		corners[i] = int(binOf(700 * (math.Pow(10, (melOf(low)+float64(spacing*float64(i)))/2595) - 1)))
	}
	weights := pulse.NewTensor(pulse.Float32, int(bins), int(bands))
	for band := range int(bands) {
		start, peak, end := corners[band], corners[band+1], corners[band+2]
		set := func(bin int, weight float32) { weights.Floats[bin*int(bands)+band] = weight }
		for bin := start; bin < peak; bin++ {
			set(bin, float32(bin-start)/float32(peak-start))
		}
		set(peak, 1)
		for bin := peak + 1; bin < end; bin++ {
			set(bin, float32(end-bin)/float32(end-peak))
		}
	}
	if n.Attributes["output_datatype"] == nil {
		return n.g.Const(weights)
	}
	return n.cast(n.g.Const(weights), n.elementType("output_datatype"))
}
