package decision_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/stagetest"
	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// sileroSettings are those of get_speech_timestamps, with durations in samples.
type sileroSettings struct {
	on, off                      float32
	minSpeech, minSilence, widen int
}

// sileroSegments looks ahead through all the scores, and returns the first and last sample of each segment in turn.
func sileroSegments(scores []float32, hop, samples int, s sileroSettings) (bounds []int) {
	// endOf returns where the speech that starts at a frame ends, and the frame at which that is settled.
	endOf := func(first int) (end, settled int) {
		quiet := -1
		for i := first; i < len(scores); i++ {
			if scores[i] >= s.on {
				quiet = -1
			} else if scores[i] < s.off {
				if quiet < 0 {
					quiet = i
				}
				if (i-quiet)*hop >= s.minSilence {
					return quiet * hop, i
				}
			}
		}
		return samples, len(scores)
	}
	for i := 0; i < len(scores); i++ {
		if start := i * hop; scores[i] >= s.on {
			var end int
			end, i = endOf(i)
			if end-start > s.minSpeech {
				bounds = append(bounds, start, end)
			}
		}
	}
	// The bounds pair up into the gaps between segments, each of which gives up at most half to either side.
	for i := 1; i+1 < len(bounds); i += 2 {
		share := min(s.widen, (bounds[i+1]-bounds[i])/2)
		bounds[i], bounds[i+1] = bounds[i]+share, bounds[i+1]-share
	}
	if last := len(bounds) - 1; last > 0 {
		bounds[0], bounds[last] = max(bounds[0]-s.widen, 0), min(bounds[last]+s.widen, samples)
	}
	return bounds
}

// firstOfEachHop gives one score per hop, with a last partial one, as Silero's framing does.
func firstOfEachHop(x *pulse.Wire, hop int) *pulse.Wire {
	weights := make([]float64, hop)
	weights[0] = 1
	frames := x.Then(tensor.Frames(0, tensor.Framing{Size: hop, Hop: hop, Padded: true}))
	return frames.Then(tensor.MatMul(), x.Graph().Const(pulse.Floats(stagetest.As[float32](weights), hop, 1)))
}

func TestTheSileroRuleGivesItsAuthorsSegments(t *testing.T) {
	const rate, hop = 250, 8 // 32 ms
	r, total := rand.New(rand.NewPCG(7, 8)), 0
	for range 150 {
		on := []float32{0.5, 0.3, 0.7, 0.1}[r.IntN(4)]
		want := sileroSettings{on, max(on-0.15, 0.01), r.IntN(3) * r.IntN(32), r.IntN(3) * r.IntN(16), r.IntN(3) * r.IntN(20)}
		rule := decision.SegmentRule{
			Silero: true, On: on, DeriveOff: true,
			MinDuration: float64(want.minSpeech) / rate, MinSilence: float64(want.minSilence) / rate, Padding: float64(want.widen) / rate,
		}
		s := stagetest.Built(t, nil, func(x *pulse.Wire) *pulse.Wire {
			return firstOfEachHop(x, hop).Then(decision.Segments(decision.TimeBase{Rate: rate}, []string{"speech"}, rule))
		})
		for range 12 {
			x := make([]float32, 1+r.IntN(1+r.IntN(100*hop)))
			var scores []float32
			for i, score := 0, r.Float32(); i < len(x); i += hop {
				if r.IntN(3) == 0 {
					score = r.Float32() * r.Float32() * 1.5
				}
				x[i], scores = score, append(scores, score)
			}
			var got []int
			for i, e := range s.Run(x).Events {
				require.Equal(t, []string{"start", "end"}[i%2], e.Kind)
				got = append(got, int(e.Time*rate+0.5))
				require.InDelta(t, float64(got[i])/rate, e.Time, 1e-9)
			}
			require.Equal(t, sileroSegments(scores, hop, len(x), want), got, "%+v on %d samples: %v", want, len(x), scores)
			total += len(got) / 2
		}
		s.AllocatesNothing(s.Noise(200))
	}
	require.Greater(t, total, 1000)
}
