package dsp_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/stagetest"
	"github.com/pulsed/pulsed/ops/dsp"
	"github.com/pulsed/pulsed/pulse"
)

var ratePairs = [][2]int{{44100, 16000}, {48000, 16000}, {8000, 16000}, {44101, 16000}, {16000, 44100}, {11025, 16000}, {16001, 16000}}

func sineWave(hertz float64, rate, samples int) []float64 {
	x := make([]float64, samples)
	for i := range x {
		x[i] = math.Sin(2*math.Pi*hertz*float64(i)/float64(rate) + 1)
	}
	return x
}

func TestResample(t *testing.T) {
	for _, rates := range ratePairs {
		from, to := rates[0], rates[1]
		t.Run(fmt.Sprint(from, "to", to), func(t *testing.T) {
			s, lower := stagetest.Of(t, []int{1}, dsp.Resample(from, to)), min(from, to)
			for _, n := range []int{0, 1, 2, 3, 47, 441, 700} {
				require.Len(t, s.Run(s.Noise(n)).Rows, (n*to+from-1)/from)
			}
			s.AllocatesNothing(s.Noise(500))
			require.InDelta(t, 48*to/lower, s.Model.Outputs()[0].Lookahead, 2)

			// worst compares a resampled tone with the true one at the given gain, away from the ends.
			worst := func(hertz, gain float64) (most float64) {
				y := s.Stream(stagetest.As[float32](sineWave(hertz, from, 400*from/lower)), 500, false).Rows
				want := sineWave(hertz, to, len(y))
				for i := len(y) / 4; i < 3*len(y)/4; i++ {
					most = max(most, math.Abs(float64(y[i])-gain*want[i]))
				}
				return most
			}
			var pass, stop float64
			for hertz := 0.0; hertz <= 0.44*float64(lower); hertz += float64(lower) / 400 {
				pass = max(pass, worst(hertz, 1))
			}
			for hertz := float64(to) / 2; hertz <= float64(from)/2; hertz += 1 + (hertz-float64(to)/2)/20 {
				stop = max(stop, worst(hertz, 0))
			}
			t.Logf("pass band error, images included: %.1f dB; aliases: %.1f dB", 20*math.Log10(pass), 20*math.Log10(stop))
			require.Less(t, pass, 1e-4)
			require.Less(t, stop, 1e-4)
		})
	}
}

func TestResampleKeepsChannelsApart(t *testing.T) {
	mono := stagetest.Of(t, []int{1}, dsp.Resample(3, 2))
	stagetest.Of(t, []int{3}, dsp.Resample(3, 2)).Matches(1, stagetest.PerChannel(3, func(x []float64) []float64 {
		return stagetest.As[float64](mono.Stream(stagetest.As[float32](x), 100, false).Rows)
	}))
	stagetest.Of(t, []int{2}, dsp.Resample(8000, 8000)).Matches(1, func(x []float64) []float64 { return x })
}

// BenchmarkResample takes a second of a tone per iteration, and checks that the last is still in
// phase. So -benchtime 3600x shows that an hour brings no drift.
func BenchmarkResample(b *testing.B) {
	for _, rates := range ratePairs[:4] {
		from, to := rates[0], rates[1]
		b.Run(fmt.Sprint(from, "to", to), func(b *testing.B) {
			x, want, got := stagetest.As[float32](sineWave(997, from, from)), sineWave(997, to, to), make([]float32, to)
			var seconds, rows int64
			stream := stagetest.Of(b, []int{1}, dsp.Resample(from, to)).Model.Open(func(out pulse.Output) {
				copy(got, out.Floats[copy(got[out.Step%int64(to):], out.Floats):])
				rows += int64(out.Rows)
			})
			for ; b.Loop(); seconds++ {
				require.NoError(b, stream.Write(x))
			}
			require.NoError(b, stream.Flush())
			require.Equal(b, seconds*int64(to), rows)
			stagetest.Close(b, want[200:to-200], got[200:to-200])
		})
	}
}
