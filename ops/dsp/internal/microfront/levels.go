package microfront

import (
	"math"
	"math/bits"
)

// The noise estimate has estimateBits more fractional bits than the signal, and a share has shareBits.
const estimateBits, shareBits = 10, 14

// uptake is the share of a new frame in the noise estimate: 0.025 in even bands, and 0.06 in odd ones.
var uptake = [2]uint64{409, 983}

// minLeft is the share of the signal, 0.05, that noise reduction always leaves.
const minLeft = 819

// reduceNoise updates a band's estimate of the noise, and takes it from the signal.
func reduceNoise(signal, estimate uint32, band int) (reduced, updated uint32) {
	fine, share := signal<<estimateBits, uptake[band&1]
	updated = uint32((uint64(fine)*share + uint64(estimate)*(1<<shareBits-share)) >> shareBits)
	return max((fine-min(updated, fine))>>estimateBits, uint32(uint64(signal)*minLeft>>shareBits)), updated
}

// The gain is (noise + gainOffset)^−gainStrength.
const (
	gainOffset   = 80
	gainStrength = float64(float32(0.95))
)

// The fractional bits of a gain, of a signal-to-noise ratio, and of that ratio once it is compressed.
const gainBits, ratioBits, levelBits = 21, 12, 6

// gainControl is per-channel amplitude normalisation (PCAN): it divides each band by its noise.
type gainControl struct {
	// octaves holds the gain as a parabola over the estimates of each length in bits.
	octaves [33]struct{ start, slope, bend int16 }
	shift   uint
}

func newGainControl(headroom int) gainControl {
	g := gainControl{shift: uint(gainBits - headroom - ratioBits)}
	gainAt := func(estimate uint64) int32 {
		noise := float32(estimate) / float32(int(1)<<(estimateBits-headroom))
		gain := float32(1 << gainBits * float32(math.Pow(float64(noise+gainOffset), -gainStrength)))
		return int32(min(gain+0.5, math.MaxInt16))
	}
	for length := range g.octaves {
		octave, first := &g.octaves[length], uint64(1)<<length/2
		octave.start = int16(gainAt(first))
		if length > 1 {
			toMiddle, toEnd := gainAt(first+first/2)-gainAt(first), gainAt(2*first)-gainAt(first)
			octave.slope, octave.bend = int16(4*toMiddle-toEnd), int16(2*toEnd-4*toMiddle)
		}
	}
	return g
}

// fractionOf returns the first so many bits of x after its highest.
func fractionOf(x uint32, width int) int32 {
	return int32(x << (bits.LeadingZeros32(x) & 31) << 1 >> (32 - width))
}

// apply gives the signal-to-noise ratio, squared where it is small.
func (g *gainControl) apply(signal, estimate uint32) uint32 {
	octave, along := &g.octaves[bits.Len32(estimate)], fractionOf(estimate, 10)
	change := (int32(octave.bend)*along>>5 + int32(octave.slope)<<5) * along
	gain := octave.start + int16((change+1<<14)>>15)
	ratio := uint32(uint64(signal) * uint64(uint32(gain)) >> (g.shift & 63))
	if ratio < 2<<ratioBits {
		return ratio * ratio >> (2 + 2*ratioBits - levelBits)
	}
	return ratio>>(ratioBits-levelBits) - 1<<levelBits
}

// A logarithm has logBits fractional bits until it is rounded to a feature's featureBits.
const logBits, featureBits = 16, 6

// logSag holds log₂(1+x) − x at even steps from 0 to 1.
var logSag = func() (table [129]int32) {
	for i := range table {
		x := float64(i) / 128
		table[i] = int32(math.Round((math.Log2(1+x) - x) * (1 << logBits)))
	}
	return table
}()

// logarithm returns the natural logarithm of level × 2^headroom, or 0 if that is not positive.
func logarithm(level uint32, headroom int) uint32 {
	const ln2, half, stepBits = 45426, 1 << (logBits - 1), logBits - 7
	level = level << max(headroom, 0) >> max(-headroom, 0)
	if level <= 1 {
		return 0
	}
	x := fractionOf(level, logBits)
	step, within := x>>stepBits, x&(1<<stepBits-1)
	// The format divides by the whole range here, and not by one step of it.
	sag := logSag[step] + (logSag[step+1]-logSag[step])*within>>logBits
	binary := uint64(bits.Len32(level)-1)<<logBits + uint64(x+sag)
	return uint32(((ln2*binary+half)>>logBits<<featureBits + half) >> logBits)
}
