package dsp_test

import (
	"math"
	"math/cmplx"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/stat"

	"github.com/pulsed/pulsed/internal/testkit/stagetest"
	"github.com/pulsed/pulsed/ops/dsp"
	"github.com/pulsed/pulsed/pulse"
)

// differenceEquation solves y[t] = Σ b[k]×x[t−k] − Σ a[k]×y[t−1−k].
func differenceEquation(b, a []float64) func([]float64) []float64 {
	return func(x []float64) []float64 {
		y := make([]float64, len(x))
		for t := range x {
			for k := range min(len(b), t+1) {
				y[t] += b[k] * x[t-k]
			}
			for k := range min(len(a), t) {
				y[t] -= a[k] * y[t-1-k]
			}
		}
		return y
	}
}

func TestMixAndMono(t *testing.T) {
	stagetest.Of(t, []int{3}, dsp.Mix([][]float64{{1, 0, -2}, {0.5, 3, 0}})).Matches(1, stagetest.PerStep(3, func(x []float64) []float64 {
		return []float64{x[0] - 2*x[2], x[0]/2 + 3*x[1]}
	}))
	for _, channels := range []int{1, 2, 6} {
		stagetest.Of(t, []int{channels}, dsp.Mono()).Matches(1, stagetest.PerStep(channels, func(x []float64) []float64 {
			return []float64{stat.Mean(x, nil)}
		}))
	}
}

func TestFIRAndPreEmphasis(t *testing.T) {
	for _, channels := range []int{1, 3, 20} {
		for _, taps := range [][]float64{{2}, {1, -2, 0.5}, sineWave(1, 17, 65)} {
			stagetest.Of(t, []int{channels}, dsp.FIR(taps)).Matches(1, stagetest.PerChannel(channels, differenceEquation(taps, nil)))
		}
		stagetest.Of(t, []int{channels}, dsp.PreEmphasis(0.97)).Matches(1, stagetest.PerChannel(channels, differenceEquation([]float64{1, -0.97}, nil)))
	}
}

func TestDesignBiquad(t *testing.T) {
	for kind, gains := range map[string][3]float64{"lowpass": {1, 2, 0}, "highpass": {0, 2, 1}, "bandpass": {0, 1, 0}, "notch": {1, 0, 1}} {
		s, err := dsp.DesignBiquad(kind, 1000, 2, 16000)
		require.NoError(t, err)
		for i, hertz := range []float64{0, 1000, 8000} {
			z := cmplx.Rect(1, -2*math.Pi*hertz/16000)
			response := (complex(s.B0, 0) + complex(s.B1, 0)*z + complex(s.B2, 0)*z*z) / (1 + complex(s.A1, 0)*z + complex(s.A2, 0)*z*z)
			require.InDelta(t, gains[i], cmplx.Abs(response), 1e-9, "%s at %g Hz", kind, hertz)
		}
	}
	_, err := dsp.DesignBiquad("lowpass", 8000, 1, 16000)
	require.ErrorIs(t, err, pulse.Code("config.invalid"))
	_, err = dsp.DesignBiquad("lowpas", 100, 1, 16000)
	require.ErrorContains(t, err, "lowpass")
}

func TestBiquads(t *testing.T) {
	a, _ := dsp.DesignBiquad("highpass", 5, 0.7, 48000)
	b, _ := dsp.DesignBiquad("notch", 3000, 5, 48000)
	section := func(s dsp.Biquad, x []float64) []float64 {
		return differenceEquation([]float64{s.B0, s.B1, s.B2}, []float64{s.A1, s.A2})(x)
	}
	stagetest.Of(t, []int{2}, dsp.Biquads(a, b)).Matches(1, stagetest.PerChannel(2, func(x []float64) []float64 { return section(b, section(a, x)) }))

	halving := stagetest.Of(t, []int{1}, dsp.Biquads(dsp.Biquad{B0: 1, A1: -0.5}))
	stagetest.Close(t, []float64{1, math.NaN(), 2, 1}, halving.Run([]float32{1, float32(math.NaN()), 2, 0}).Rows)
	decay := halving.Run(append([]float32{1}, make([]float32, 200)...)).Rows
	require.Equal(t, []float32{0x1p-126, 0}, decay[126:128], "no output is denormal")
}

func TestRunningNormalize(t *testing.T) {
	for _, n := range []dsp.RunningNorm{{Epsilon: 1e-5}, {Alpha: 0.05, Epsilon: 0.1}, {Alpha: 0.5, MeanOnly: true}} {
		stagetest.Of(t, []int{2, 2}, dsp.RunningNormalize(n)).Matches(1, stagetest.PerChannel(4, func(x []float64) (y []float64) {
			var weights []float64
			for i, value := range x {
				newest := max(1/float64(i+1), n.Alpha)
				for k := range weights {
					weights[k] *= 1 - newest
				}
				weights = append(weights, newest)
				mean, variance := stat.PopMeanVariance(x[:i+1], weights)
				value -= mean
				if !n.MeanOnly {
					value /= math.Sqrt(variance + n.Epsilon)
				}
				y = append(y, value)
			}
			return y
		}))
	}
	centring := stagetest.Of(t, []int{1}, dsp.RunningNormalize(dsp.RunningNorm{MeanOnly: true}))
	stagetest.Close(t, []float64{0, math.NaN(), math.Inf(1), 1}, centring.Run([]float32{1, float32(math.NaN()), float32(math.Inf(1)), 3}).Rows)
}
