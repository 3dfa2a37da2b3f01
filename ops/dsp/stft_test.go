package dsp_test

import (
	"fmt"
	"math"
	"math/cmplx"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/dsp/fourier"

	"github.com/pulsed/pulsed/internal/testkit/stagetest"
	"github.com/pulsed/pulsed/ops/dsp"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

func plainTaper(t dsp.Taper, i, size int) float64 {
	if t.Symmetric {
		size--
	}
	angle := 2 * math.Pi * float64(i) / float64(size)
	return map[string]float64{
		"":          1,
		"hann":      0.5 - 0.5*math.Cos(angle),
		"sqrt-hann": math.Sqrt(0.5 - 0.5*math.Cos(angle)),
		"hamming":   0.54 - 0.46*math.Cos(angle),
		"blackman":  0.42 - 0.5*math.Cos(angle) + 0.08*math.Cos(2*angle),
	}[t.Name]
}

func plainSpectra(s dsp.Spectral, x []float64) (y []float64) {
	x = slices.Clone(x)
	if half := s.Size / 2; s.Centred {
		front, back := slices.Clone(x[1:half+1]), slices.Clone(x[len(x)-1-half:len(x)-1])
		slices.Reverse(front)
		slices.Reverse(back)
		x = slices.Concat(front, x, back)
	} else if s.Padded {
		x = slices.Concat(make([]float64, s.Size-s.Hop), x, make([]float64, (s.Hop-len(x)%s.Hop)%s.Hop))
	}
	frame := make([]float64, max(s.FFT, s.Size))
	for at := 0; at+s.Size <= len(x); at += s.Hop {
		for i := range s.Size {
			frame[i] = x[at+i] * plainTaper(s.Taper, i, s.Size)
		}
		for _, bin := range fourier.NewFFT(len(frame)).Coefficients(nil, frame) {
			y = append(y, real(bin), imag(bin))
		}
	}
	return y
}

func plainOverlapAdd(frames []float64, size, hop int) []float64 {
	y := make([]float64, (len(frames)/size-1)*hop+size)
	for i, value := range frames {
		y[i/size*hop+i%size] += value
	}
	return y
}

var spectrals = []dsp.Spectral{
	{Framing: tensor.Framing{Size: 32, Hop: 8, Padded: true}},
	{Framing: tensor.Framing{Size: 32, Hop: 16}, Centred: true, Taper: dsp.Taper{Name: "sqrt-hann"}},
	{Framing: tensor.Framing{Size: 32, Hop: 8}, Centred: true, Taper: dsp.Taper{Name: "hann"}},
	{Framing: tensor.Framing{Size: 25, Hop: 10}, FFT: 32, Taper: dsp.Taper{Name: "hamming", Symmetric: true}},
	{Framing: tensor.Framing{Size: 15, Hop: 4}, Centred: true, Taper: dsp.Taper{Name: "blackman"}},
	{Framing: tensor.Framing{Size: 20, Hop: 7, Padded: true}, Taper: dsp.Taper{Name: "hamming"}},
}

func TestTapered(t *testing.T) {
	for _, name := range []string{"", "hann", "sqrt-hann", "hamming", "blackman"} {
		for _, taper := range []dsp.Taper{{Name: name}, {Name: name, Symmetric: true}} {
			stagetest.Of(t, []int{9, 2}, dsp.Tapered(taper)).Matches(1, func(x []float64) []float64 {
				for i := range x {
					x[i] *= plainTaper(taper, i/2%9, 9)
				}
				return x
			})
		}
	}
}

func TestSTFT(t *testing.T) {
	for _, s := range spectrals {
		t.Run(fmt.Sprint(s), func(t *testing.T) {
			least := s.Size
			if s.Centred {
				least = s.Size/2 + 1
			} else if s.Padded {
				least = 1
			}
			oracle := func(x []float64) []float64 { return plainSpectra(s, x) }
			stagetest.Of(t, []int{1}, dsp.STFT(s)).Matches(least, oracle)
			stagetest.Of(t, []int{2}, dsp.STFT(s), tensor.MoveAxis(1, -1)).Matches(least, stagetest.PerChannel(2, oracle))
		})
	}
}

func TestInverseSTFTRebuildsTheSignal(t *testing.T) {
	for _, s := range spectrals {
		for _, channels := range []int{1, 2} {
			t.Run(fmt.Sprint(s, channels), func(t *testing.T) {
				stagetest.Built(t, []int{channels}, func(x *pulse.Wire) *pulse.Wire {
					return x.Then(dsp.STFT(s)).Then(dsp.InverseSTFT(s)).Then(dsp.TrimTo(), x)
				}).Matches(s.Size, stagetest.PerChannel(channels, func(x []float64) []float64 {
					covered := len(x)
					if margins := s.Size / 2 * 2; s.Centred {
						covered -= (len(x) + margins - s.Size) % s.Hop
					} else if !s.Padded {
						covered -= (len(x) - s.Size) % s.Hop
					}
					return x[:covered]
				}))
			})
		}
	}
}

func TestOverlapAdd(t *testing.T) {
	for _, c := range [][3]int{{32, 8, 1}, {32, 16, 2}, {10, 4, 1}, {7, 7, 3}, {5, 1, 1}, {1, 1, 1}} {
		size, hop, channels := c[0], c[1], c[2]
		s := stagetest.Of(t, []int{size, channels}, dsp.OverlapAdd(hop))
		s.Matches(1, stagetest.PerChannel(channels, func(x []float64) []float64 { return plainOverlapAdd(x, size, hop) }))
		for frames := range int64(6) {
			require.Equal(t, frames*int64(hop), s.Model.Outputs()[0].Ready(frames), "each frame completes a hop")
		}
	}
}

func TestTrimToRefusesAnotherRate(t *testing.T) {
	g := stagetest.Graph([]int{1}, func(x *pulse.Wire) *pulse.Wire { return x.Then(dsp.Resample(1, 2)).Then(dsp.TrimTo(), x) })
	require.ErrorContains(t, g.Err(), "differ in rate")
}

func TestMagnitudeAndMask(t *testing.T) {
	perBin := func(f func(z complex128) []float64) func([]float64) []float64 {
		return stagetest.PerStep(2, func(x []float64) []float64 { return f(complex(x[0], x[1])) })
	}
	row := []int{17, 2}
	stagetest.Of(t, row, dsp.Magnitude()).Matches(1, perBin(func(z complex128) []float64 { return []float64{cmplx.Abs(z)} }))
	stagetest.Of(t, row, dsp.Power()).Matches(1, perBin(func(z complex128) []float64 { return []float64{real(z * cmplx.Conj(z))} }))
	stagetest.Built(t, row, func(x *pulse.Wire) *pulse.Wire {
		return x.Then(dsp.Mask(), x.Then(dsp.Magnitude()).Then(tensor.Unsqueeze(1)))
	}).Matches(1, perBin(func(z complex128) []float64 { return []float64{real(z) * cmplx.Abs(z), imag(z) * cmplx.Abs(z)} }))
	stagetest.Built(t, row, func(x *pulse.Wire) *pulse.Wire {
		return x.Then(dsp.Mask(), x.Then(tensor.Tanh()))
	}).Matches(1, perBin(func(z complex128) []float64 {
		z *= complex(math.Tanh(real(z)), math.Tanh(imag(z)))
		return []float64{real(z), imag(z)}
	}))
}

func TestMFCC(t *testing.T) {
	const bands = 12
	stagetest.Of(t, []int{bands}, dsp.MFCC(5)).Matches(1, stagetest.PerStep(bands, func(x []float64) []float64 {
		y := fourier.NewQuarterWaveFFT(bands).CosSequence(nil, x) // 4 times the plain DCT-II
		for k := range y {
			y[k] *= math.Sqrt(2.0/bands) / 4
		}
		y[0] /= math.Sqrt2
		return y[:5]
	}))
}

func TestMel(t *testing.T) {
	// The corners are a whole number of mel apart: by factors of 2 in 700+f for HTK's scale, and by 9
	// mel for Slaney's, which is 600 Hz below 1 kHz and a factor of ∛6.4 above.
	factor := math.Cbrt(6.4)
	for _, c := range []struct {
		bank    dsp.MelBank
		corners []float64
	}{
		{dsp.MelBank{Bands: 3, Rate: 21000}, []float64{0, 700, 2100, 4900, 10500}},
		{dsp.MelBank{Bands: 3, Rate: 16000, Low: 400, High: 6400, Slaney: true, UnitArea: true}, []float64{400, 1000, 1000 * factor, 6400 / factor, 6400}},
	} {
		const bins = 65
		const gain = 1000 // lifts filters of unit area clear of the tolerance
		stagetest.Built(t, []int{bins}, func(x *pulse.Wire) *pulse.Wire {
			return x.Then(dsp.Mel(c.bank)).Then(tensor.Mul(), x.Graph().Scalar(gain))
		}).Matches(1, stagetest.PerStep(bins, func(x []float64) []float64 {
			y := make([]float64, c.bank.Bands)
			for band := range y {
				left, peak, right := c.corners[band], c.corners[band+1], c.corners[band+2]
				for bin, value := range x {
					if f := float64(bin) * c.bank.Rate / 128; f > left && f <= peak {
						y[band] += gain * value * (f - left) / (peak - left)
					} else if f > peak && f < right {
						y[band] += gain * value * (right - f) / (right - peak)
					}
				}
				if c.bank.UnitArea {
					y[band] *= 2 / (right - left)
				}
			}
			return y
		}))
	}
}
