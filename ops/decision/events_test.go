package decision_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/stagetest"
	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/dsp"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// eightHertz makes a step an eighth of a second, so that times are exact.
var eightHertz = decision.TimeBase{Rate: 8}

func eventAt(kind, label string, step int, score float32) pulse.Event {
	return pulse.Event{Kind: kind, Label: label, Step: int64(step), Time: float64(step) / 8, Score: score}
}

// plainSegments finds runs, joins them, drops the short ones and pads the rest, one pass after another.
func plainSegments(label string, scores []float32, rule decision.SegmentRule) (events []pulse.Event) {
	var runs [][2]int
	active := false
	for i, score := range scores {
		active = score >= rule.On || (active && score >= rule.Off)
		if !active {
			continue
		}
		if last := len(runs) - 1; last >= 0 && (runs[last][1] == i || float64(i-runs[last][1])/8 < max(rule.MinSilence, rule.Padding)) {
			runs[last][1] = i + 1
		} else {
			runs = append(runs, [2]int{i, i + 1})
		}
	}
	var before float64
	for _, run := range runs {
		if float64(run[1]-run[0])/8 >= rule.MinDuration {
			start, end := eventAt("start", label, run[0], 0), eventAt("end", label, run[1], slices.Max(scores[run[0]:run[1]]))
			start.Time, end.Time = max(start.Time-rule.Padding, before), min(end.Time+rule.Padding, float64(len(scores))/8)
			events, before = append(events, start, end), end.Time
		}
	}
	return events
}

func TestSegments(t *testing.T) {
	r, labels, total := rand.New(rand.NewPCG(3, 4)), []string{"a", "b"}, 0
	for range 30 {
		seconds := func() float64 { return float64(r.IntN(3)*r.IntN(6)) / 16 }
		rule := decision.SegmentRule{On: 0.8, Off: 0.8 - r.Float32(), MinDuration: seconds(), MinSilence: seconds(), Padding: seconds()}
		s := stagetest.Of(t, []int{2}, decision.Segments(eightHertz, labels, rule))
		for _, steps := range []int{0, 1, 2, r.IntN(150)} {
			x := s.Noise(steps)
			events := s.Run(x).Events
			for column, label := range labels {
				var scores []float32
				for i := column; i < len(x); i += 2 {
					scores = append(scores, x[i])
				}
				var got []pulse.Event
				for _, e := range events {
					if e.Kind == "start" {
						require.GreaterOrEqual(t, e.Score, rule.On)
						e.Score = 0
					}
					if e.Label == label {
						got = append(got, e)
					}
				}
				require.Equal(t, plainSegments(label, scores, rule), got, "%+v", rule)
			}
			total += len(events)
		}
		s.AllocatesNothing(s.Noise(50))
	}
	require.Greater(t, total, 300)
}

func TestSegmentsAreReportedOnceCertain(t *testing.T) {
	s := stagetest.Of(t, []int{1}, decision.Segments(eightHertz, []string{"a"}, decision.SegmentRule{On: 1, Off: 1, MinDuration: 0.25, MinSilence: 0.3}))
	var written int
	var reported []int
	stream := s.Model.Open(func(pulse.Output) { reported = append(reported, written) })
	for _, score := range []float32{0, 1, 1, 1, 0, float32(math.NaN()), 0, 0, 0} {
		written++
		require.NoError(t, stream.Write([]float32{score}))
	}
	require.Equal(t, []int{3, 7}, reported)
}

func TestTriggers(t *testing.T) {
	s := stagetest.Of(t, []int{2}, decision.Triggers(eightHertz, []string{"a", "b"}, decision.TriggerRule{Threshold: 0.5, Refractory: 0.5}))
	a, b := []float32{0.5, 0, 1, 0, 2, 0, 0, 1, 1, 1}, []float32{0, 1, 1, 1, 1, 1, 1, float32(math.NaN()), float32(math.Inf(1)), 0}
	var x []float32
	for i := range a {
		x = append(x, a[i], b[i])
	}
	require.Equal(t, []pulse.Event{
		eventAt("trigger", "a", 0, 0.5), eventAt("trigger", "b", 1, 1),
		eventAt("trigger", "a", 4, 2), eventAt("trigger", "b", 8, math.MaxFloat32),
	}, s.Run(x).Events)
	s.AllocatesNothing(x)
}

func TestClassify(t *testing.T) {
	labels := []string{"", "a", "b"}
	plain := stagetest.Of(t, []int{3}, decision.Classify(eightHertz, labels, decision.ClassRule{Threshold: 0.5}))
	require.Empty(t, plain.Run(nil).Events)
	require.Equal(t, []pulse.Event{
		eventAt("start", "a", 1, 1), eventAt("end", "a", 2, 0), eventAt("start", "b", 2, 1),
		eventAt("end", "b", 3, 0.25), eventAt("start", "a", 4, 2), eventAt("end", "a", 5, 2),
	}, plain.Run([]float32{1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0.25, 0, 2, 2}).Events)

	// With a weight of a quarter, a blip is passed over, and a lasting change leads at its third step.
	smooth := stagetest.Of(t, []int{3}, decision.Classify(eightHertz, labels, decision.ClassRule{Smoothing: -0.125 / math.Log(0.75)}))
	a, b := []float32{0, 1, 0}, []float32{0, 0, 1}
	x := slices.Concat(slices.Repeat(a, 5), b, slices.Repeat(a, 14), slices.Repeat(b, 5))
	var changes []string
	for _, e := range smooth.Run(x).Events {
		changes = append(changes, fmt.Sprintf("%s %s %d %.2f", e.Kind, e.Label, e.Step, e.Score))
	}
	require.Equal(t, []string{"start a 0 1.00", "end a 22 0.42", "start b 22 0.58", "end b 25 0.76"}, changes)
	smooth.AllocatesNothing(x)
}

func plainTokens(tokens []string, blank int, x []float32) (events []pulse.Event) {
	last := -1
	for step, row := range slices.Collect(slices.Chunk(x, len(tokens))) {
		best := slices.Index(row, slices.Max(row))
		if best != last && best != blank {
			events = append(events, eventAt("token", tokens[best], step, row[best]))
		}
		last = best
	}
	return events
}

// plainPhrases tries every phrase at every token.
func plainPhrases(list decision.PhraseList, tokens []string, heard []pulse.Event) (events []pulse.Event) {
	order := make([]int, len(list.Texts))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return len(list.Tokens[b]) - len(list.Tokens[a]) })
	var said []int32
	perSpan := map[int]int{}
	for at, e := range heard {
		said = append(said, int32(slices.Index(tokens, e.Label)))
		for _, i := range order {
			span := at / cmp.Or(list.Span, 128)
			if slices.Equal(list.Tokens[i], said[max(len(said)-len(list.Tokens[i]), 0):]) && perSpan[span] < cmp.Or(list.MaxMatches, 128) {
				perSpan[span]++
				e.Kind, e.Label = "phrase", list.Texts[i]
				events = append(events, e)
			}
		}
	}
	return events
}

func TestTokensAndPhrases(t *testing.T) {
	r, total := rand.New(rand.NewPCG(5, 6)), 0
	for range 25 {
		tokens := []string{"a", "b", "c", "d", "e"}[:2+r.IntN(4)]
		blank, list := r.IntN(len(tokens)), decision.PhraseList{MaxMatches: r.IntN(2) * r.IntN(8), Span: r.IntN(10)}
		for i := range 1 + r.IntN(40) {
			spelling := make([]int32, 1+r.IntN(4))
			for k := range spelling {
				spelling[k] = r.Int32N(int32(len(tokens)))
			}
			list.Texts, list.Tokens = append(list.Texts, fmt.Sprint("phrase ", i)), append(list.Tokens, spelling)
		}
		ctc := decision.CTCTokens(eightHertz, tokens, blank)
		decoder, spotter := stagetest.Of(t, []int{len(tokens)}, ctc), stagetest.Of(t, []int{len(tokens)}, ctc, decision.Phrases(list))
		for _, steps := range []int{0, 1, r.IntN(200)} {
			x := decoder.Noise(steps)
			heard := plainTokens(tokens, blank, x)
			require.Equal(t, heard, decoder.Run(x).Events)
			phrases := plainPhrases(list, tokens, heard)
			require.Equal(t, phrases, spotter.Run(x).Events)
			total += len(phrases)
		}
		spotter.AllocatesNothing(spotter.Noise(50))
	}
	require.Greater(t, total, 300)
}

func TestPhrasesFindPatternsOfLabels(t *testing.T) {
	s := stagetest.Of(t, []int{2}, decision.Classify(eightHertz, []string{"idle", "run"}, decision.ClassRule{}),
		decision.Phrases(decision.PhraseList{Texts: []string{"restart"}, Tokens: [][]int32{{1, 0, 1}}}))
	require.Equal(t, []pulse.Event{eventAt("phrase", "restart", 3, 1)}, s.Run([]float32{0, 1, 1, 0, 1, 0, 0, 1}).Events)
}

func TestMergeEventsAlignsItsInputs(t *testing.T) {
	late := tensor.Pad(0, pulse.Size(0).Plus(-2), pulse.Size(2), tensor.PadConstant)
	branches := [][]pulse.Op{
		{decision.Triggers(eightHertz, []string{"now"}, decision.TriggerRule{Threshold: 1})},
		{late, decision.Triggers(eightHertz, []string{"early"}, decision.TriggerRule{Threshold: 1})},
		{decision.Segments(eightHertz, []string{"high"}, decision.SegmentRule{})},
	}
	merged := stagetest.Built(t, []int{1}, func(x *pulse.Wire) *pulse.Wire {
		var wires []*pulse.Wire
		for _, branch := range branches {
			wires = append(wires, stagetest.Chain(branch...)(x))
		}
		return x.Graph().Add(decision.MergeEvents(), wires...)
	})
	x := append(merged.Noise(100), 2)
	var want []pulse.Event
	for _, branch := range branches {
		want = append(want, stagetest.Of(t, []int{1}, branch...).Run(x).Events...)
	}
	slices.SortStableFunc(want, func(a, b pulse.Event) int { return cmp.Compare(a.Step, b.Step) })
	require.Equal(t, want, merged.Run(x).Events)
	require.Empty(t, merged.Run(nil).Events)
	merged.AllocatesNothing(x)
}

func TestEventTimesFollowTheGraph(t *testing.T) {
	padded, full := tensor.Frames(0, tensor.Framing{Size: 30, Hop: 10, Padded: true}), tensor.Frames(0, tensor.Framing{Size: 30, Hop: 10})
	for _, c := range []struct {
		front []pulse.Op
		base  decision.TimeBase
		time  float64
	}{
		{[]pulse.Op{padded}, decision.TimeBase{Rate: 100}, 0.5},
		{[]pulse.Op{padded}, decision.TimeBase{Rate: 100, Offset: 0.1}, 0.6},
		{[]pulse.Op{padded}, decision.TimeBase{Rate: 100, Offset: -1}, 0},
		{[]pulse.Op{full}, decision.TimeBase{Rate: 100}, 0.79},
		{[]pulse.Op{dsp.Resample(300, 200), padded}, decision.TimeBase{Rate: 300}, 0.25},
	} {
		s := stagetest.Built(t, []int{1}, func(x *pulse.Wire) *pulse.Wire {
			frames := stagetest.Chain(c.front...)(x).Then(dsp.Mono())
			ones := frames.Then(tensor.Mul(), x.Graph().Scalar(0)).Then(tensor.Add(), x.Graph().Scalar(1))
			return ones.Then(tensor.CumSum(0, true, false)).Then(decision.Triggers(c.base, []string{"sixth step"}, decision.TriggerRule{Threshold: 5}))
		})
		events := s.Run(s.Noise(200)).Events
		require.Len(t, events, 1)
		require.InDelta(t, c.time, events[0].Time, 1e-12)
	}
}
