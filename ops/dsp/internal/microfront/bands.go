package microfront

import "math"

// weightBits is the number of fractional bits in a bin's weight.
const weightBits = 12

// A filterBank holds triangular mel bands. The bins between two peaks form a stretch, where one band
// falls and the next rises.
type filterBank struct {
	// starts holds the first bin of each stretch, and the end of the last.
	starts  []int
	weights []struct{ falling, rising int32 } // by bin
}

// mel works in float32, like all of the bank, since a weight's rounding depends on it.
func mel(hertz float32) float32 { return float32(1127 * log1p(hertz/700)) }

// log1p gives ln(1+x) for x ≥ 0, and rounds as FDLIBM's log1pf does, with which the models' weights
// were made. The nearest float32 would change a few of those by a count.
func log1p(x float32) float32 {
	const ln2High, ln2Low = 6.9313812256e-01, 9.0580006145e-06
	var octaves, lost float32
	if x >= math.Sqrt2-1 {
		// Powers of two bring 1+x to between √½ and √2, and what that sum has lost is added later.
		sum := 1 + x
		_, exponent := math.Frexp(float64(sum) / math.Sqrt2)
		lost = x - (sum - 1)
		if sum >= 2 {
			lost = 1 - (sum - x)
		}
		octaves, lost, x = float32(exponent), lost/sum, float32(math.Ldexp(float64(sum), -exponent))-1
	}
	// The rest is 2 × atanh(s), by a polynomial near its series.
	s, halfSquare := x/(2+x), float32(0.5*x*x)
	var tail float32
	for _, term := range []float32{0.1479819864, 0.15313838422, 0.1818357259, 0.22222198546, 0.28571429849, 0.40000000596, 0.66666668653} {
		tail = float32(s * s * (term + tail))
	}
	small := float32(s*(halfSquare+tail)) + (float32(octaves*ln2Low) + lost)
	return float32(octaves*ln2High) - (halfSquare - small - x)
}

func newFilterBank(c Config, lastBin int) *filterBank {
	b := &filterBank{weights: make([]struct{ falling, rising int32 }, lastBin)}
	binWidth, lowest := float32(c.Rate)/2/float32(lastBin), mel(float32(c.Low))
	spacing := (mel(float32(c.High)) - lowest) / float32(c.Bands+1)
	bin, start := min(int(1.5+float32(c.Low)/binWidth), lastBin), lowest
	for stretch := range c.Bands + 1 {
		b.starts = append(b.starts, bin)
		end := lowest + float32(spacing*float32(stretch+1))
		for ; bin < lastBin && mel(float32(bin)*binWidth) <= end; bin++ {
			share := (end - mel(float32(bin)*binWidth)) / (end - start)
			b.weights[bin].falling, b.weights[bin].rising = rounded(share, weightBits), rounded(1-share, weightBits)
		}
		start = end
	}
	b.starts = append(b.starts, bin)
	return b
}

// slopes returns a stretch's part in the band that falls over it, and in the one that rises.
func (b *filterBank) slopes(stretch int, energies []int32) (falling, rising uint64) {
	from, to := b.starts[stretch], b.starts[stretch+1]
	energies = energies[from:to]
	for i, w := range b.weights[from:to][:len(energies)] {
		falling += uint64(int64(w.falling) * int64(energies[i]))
		rising += uint64(int64(w.rising) * int64(energies[i]))
	}
	return falling, rising
}

// root returns the nearest square root that has at most half the bits of the 32 or 64 that x needs.
func root(x uint64) uint32 {
	most := uint64(math.MaxUint32)
	if x <= most {
		most = math.MaxUint16
	}
	below := min(uint64(math.Sqrt(float64(x))), most)
	if below*below > x {
		below--
	}
	return uint32(min(below+(below-(x-below*below))>>63, most))
}
