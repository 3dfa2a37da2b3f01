package decision_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/pulse"
)

func wakeModel(t *testing.T, rate float64, rule decision.WakeRule, labels ...string) *pulse.Model {
	t.Helper()
	g := pulse.NewGraph()
	x := g.Source("x", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time, len(labels))})
	g.Label("wake")
	g.Output("wake", x.Then(decision.WakeWords(decision.TimeBase{Rate: rate}, labels, rule)))
	model, err := ops.Compile(g)
	require.NoError(t, err)
	return model
}

// firedOnADevice follows ESPHome's schedule: it looks at each frame of features, and has a new score
// after every stride of them. It returns the scores at which the word is heard.
func firedOnADevice(scores []int, cutoff, window, stride int) (steps []int64) {
	recent, ignored, unread := make([]int, window), 100, false
	for frame := 1; frame < stride*(len(scores)+1); frame++ {
		if frame%stride == 0 {
			recent, unread = append(recent[1:], scores[frame/stride-1]), true
		}
		if recent[window-1] < cutoff {
			ignored--
		}
		if !unread || ignored > 0 {
			continue
		}
		sum := 0
		for _, score := range recent {
			sum += score
		}
		unread = false
		if sum > cutoff*window {
			// If a wait ends between two scores, the next one is counted from the score, and not the frame.
			steps, recent, ignored = append(steps, int64(frame/stride-1)), make([]int, window), 100-frame%stride
		}
	}
	return steps
}

func TestWakeWordsFireWhenADeviceDoes(t *testing.T) {
	r, total := rand.New(rand.NewPCG(1, 2)), 0
	for range 60 {
		stride := 1 + r.IntN(4)
		rule := decision.WakeRule{Cutoffs: []float64{0.97, r.Float64()}, Windows: []int{5, 1 + r.IntN(decision.MaxWakeWindow)}, WarmUp: 1, CoolOff: 1}
		var counts [2][]int
		var scores []float32
		for levels := [2]int{}; len(scores) < 2000; {
			for label := range counts {
				if r.IntN(12) == 0 {
					levels[label] = []int{0, 255, int(rule.Cutoffs[label] * 255)}[r.IntN(3)]
				}
				count := min(max(levels[label]+r.IntN(5)-2, 0), 255)
				counts[label], scores = append(counts[label], count), append(scores, float32(count)/256)
			}
		}
		model, fired := wakeModel(t, 100/float64(stride), rule, "a", "b"), map[string][]int64{}
		receive := func(out pulse.Output) {
			if out.Event.Kind == "trigger" {
				fired[out.Event.Label] = append(fired[out.Event.Label], out.Event.Step)
			}
		}
		stream := model.Open(receive)
		for part := range slices.Chunk(scores, 74) {
			require.NoError(t, stream.Write(part))
			snapshot, err := stream.Snapshot(nil)
			require.NoError(t, err)
			stream = model.Open(receive)
			require.NoError(t, stream.Restore(snapshot))
		}
		for i, label := range []string{"a", "b"} {
			require.Equal(t, firedOnADevice(counts[i], int(rule.Cutoffs[i]*255), rule.Windows[i], stride), fired[label], "%+v", rule)
			total += len(fired[label])
		}
	}
	require.Greater(t, total, 500)
}

func TestWakeWordsTakeNewSettingsUnderALiveStream(t *testing.T) {
	model := wakeModel(t, 10, decision.WakeRule{Cutoffs: []float64{0.9}, Windows: []int{4}, WarmUp: 0.1, CoolOff: 0.2}, "word")
	var events []pulse.Event
	stream := model.Open(func(out pulse.Output) {
		if out.Event.Kind != "" {
			events = append(events, out.Event)
		}
	})
	require.NoError(t, stream.Write([]float32{9, 9, 9, 9, 9, float32(math.NaN()), 0.5, 0.75}))
	require.Empty(t, events, "the high scores came before the warm-up")
	tuning, err := model.Tune(pulse.Settings{"wake.cutoff": "0.6", "wake.window": "[3]"})
	require.NoError(t, err)
	require.NoError(t, stream.Tune(tuning))
	require.NoError(t, stream.Write([]float32{0.625, 1, 1, 1, 0, 1, 1, 1}))
	require.Equal(t, []pulse.Event{{Kind: "trigger", Label: "word", Step: 8, Time: 0.8, Score: 0.625}}, events)

	for want, settings := range map[string]pulse.Settings{
		"from 0 to 1":       {"wake.cutoff": "90"},
		"1 to 64 scores":    {"wake.window": "65"},
		"and has 2 and 1":   {"wake.cutoff": "[0.5, 0.6]"},
		"and has 1 and 0":   {"wake.window": "[]"},
		"and has 0 and 1":   {"wake.cutoff": "null"},
		"0 seconds or more": {"wake.cool_off": "-1"},
	} {
		_, err := model.Tune(settings)
		require.ErrorContains(t, err, want)
	}
}
