// Package microfront computes the features of TensorFlow Lite Micro's audio front end: a window, a
// Fourier transform, mel bands, noise reduction, gain control and a logarithm, all in fixed point.
// Models are trained on its exact counts, so every rounding and overflow here is part of the format.
package microfront

import (
	"math"
	"math/bits"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/memory"
	"github.com/pulsed/pulsed/kernels"
)

// The sizes of a frame, in samples. The largest bounds the scratch that Step keeps on its stack.
const minSize, maxSize = 32, kernels.MaxShortFFT

// unit is the value of one count of a feature, as microWakeWord's training has it.
const unit = 1 / 25.6

// windowBits is the number of fractional bits in the window.
const windowBits = 12

// Config holds the settings that differ between models. The rate and the corners are in Hz.
type Config struct {
	Size, Bands     int
	Rate, Low, High float64
}

// FrontEnd holds the tables of one Config. It is immutable.
type FrontEnd struct {
	window    []int16
	transform *kernels.ShortFFT
	bank      *filterBank
	gain      gainControl
	// headroom is the bits by which the transform and the bank have scaled the amplitudes down.
	headroom int
}

// New checks a Config, and computes its tables.
func New(c Config) (*FrontEnd, error) {
	switch {
	case c.Size < minSize || c.Size > maxSize:
		return nil, fault.New(fault.BadOption, "a frame must have %d to %d samples, and has %d", minSize, maxSize, c.Size)
	case c.Bands < 1 || c.Bands > maxSize/2:
		return nil, fault.New(fault.BadOption, "there must be 1 to %d bands, and there are %d", maxSize/2, c.Bands)
	case !(c.Low >= 0 && float32(c.Low) < float32(c.High) && c.High < c.Rate/2 && c.Rate <= math.MaxFloat32):
		return nil, fault.New(fault.BadOption, "the bands must lie from 0 Hz to below half the rate, %g Hz, and lie from %g to %g Hz", c.Rate/2, c.Low, c.High)
	}
	order := bits.Len(uint(c.Size - 1))
	f := &FrontEnd{transform: kernels.NewShortFFT(1 << order), bank: newFilterBank(c, 1<<order/2), headroom: order - weightBits/2}
	f.gain = newGainControl(f.headroom)
	turn := float32(math.Pi) * 2 / float32(c.Size)
	for i := range c.Size {
		cosine := float32(math.Cos(float64(turn * (float32(i) + 0.5))))
		f.window = append(f.window, int16(rounded(0.5-cosine/2, windowBits)))
	}
	return f, nil
}

// rounded gives x with so many fractional bits. The conversion keeps a compiler from fusing the sum.
func rounded(x float32, fraction int) int32 {
	return int32(math.Floor(float64(float32(x*float32(int(1)<<fraction)) + 0.5)))
}

// Step turns a frame with a full scale of ±1 into a feature for each band. It updates noise, which
// holds an estimate for each band and starts at zero.
func (f *FrontEnd) Step(features, frame []float32, noise []int64) {
	var samples [maxSize]int16
	var energies [maxSize/2 + 1]int32
	shift := f.taper(samples[:len(frame)], frame)
	f.transform.Energies(energies[:], samples[:])
	var rising uint64
	for band := -1; band < len(features); band++ {
		falling, next := f.bank.slopes(band+1, energies[:])
		if band >= 0 {
			signal, estimate := reduceNoise(root(rising+falling)>>shift, uint32(noise[band]), band)
			noise[band] = int64(estimate)
			features[band] = float32(logarithm(f.gain.apply(signal, estimate), f.headroom)) * unit
		}
		rising = next
	}
}

// taper rounds a frame to 16 bits, windows it, and shifts it left as far as those allow. It returns the shift.
func (f *FrontEnd) taper(samples []int16, frame []float32) uint {
	pcm := kernels.Quantization{Type: kernels.Int16, Scale: 1.0 / (1 << 15)}
	kernels.Quantize(kernels.ByteRows{Data: memory.As[byte](samples)}, kernels.Rows{Data: frame}, pcm, kernels.RoundEven, 1, len(frame))
	var magnitudes int32 // Only its highest bit counts.
	for i, weight := range f.window[:len(samples)] {
		sample := int32(samples[i]) * int32(weight) >> windowBits
		samples[i] = int16(sample)
		magnitudes |= max(sample, -sample)
	}
	// In 16 bits −32768 has no opposite, and so does not count.
	shift := uint(15 - bits.Len32(uint32(magnitudes&math.MaxInt16)))
	for i := 0; shift > 0 && i < len(samples); i++ {
		samples[i] <<= shift & 15
	}
	return shift
}
