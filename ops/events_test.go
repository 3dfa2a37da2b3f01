package ops_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/dsp"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// stageBase makes a step an eighth of a second, so that times are exact.
var stageBase = decision.TimeBase{Rate: 8}

func stageEvent(kind, label string, step int, score float32) pulse.Event {
	return pulse.Event{Kind: kind, Label: label, Step: int64(step), Time: float64(step) / 8, Score: score}
}

// stageSegments finds runs, joins them, drops the short ones and pads the rest, one pass after another.
func stageSegments(label string, scores []float32, rule decision.SegmentRule) (events []pulse.Event) {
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
			start, end := stageEvent("start", label, run[0], 0), stageEvent("end", label, run[1], slices.Max(scores[run[0]:run[1]]))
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
		s := stageOf(t, []int{2}, decision.Segments(stageBase, labels, rule))
		for _, steps := range []int{0, 1, 2, r.IntN(150)} {
			x := s.noise(steps)
			events := s.run(x).events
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
				require.Equal(t, stageSegments(label, scores, rule), got, "%+v", rule)
			}
			total += len(events)
		}
		s.allocatesNothing(s.noise(50))
	}
	require.Greater(t, total, 300)
}

func TestSegmentsAreReportedOnceCertain(t *testing.T) {
	s := stageOf(t, []int{1}, decision.Segments(stageBase, []string{"a"}, decision.SegmentRule{On: 1, Off: 1, MinDuration: 0.25, MinSilence: 0.3}))
	var written int
	var reported []int
	stream := s.model.Open(func(pulse.Output) { reported = append(reported, written) })
	for _, score := range []float32{0, 1, 1, 1, 0, float32(math.NaN()), 0, 0, 0} {
		written++
		require.NoError(t, stream.Write([]float32{score}))
	}
	require.Equal(t, []int{3, 7}, reported)
}

func TestTriggers(t *testing.T) {
	s := stageOf(t, []int{2}, decision.Triggers(stageBase, []string{"a", "b"}, decision.TriggerRule{Threshold: 0.5, Refractory: 0.5}))
	a, b := []float32{0.5, 0, 1, 0, 2, 0, 0, 1, 1, 1}, []float32{0, 1, 1, 1, 1, 1, 1, float32(math.NaN()), float32(math.Inf(1)), 0}
	var x []float32
	for i := range a {
		x = append(x, a[i], b[i])
	}
	require.Equal(t, []pulse.Event{
		stageEvent("trigger", "a", 0, 0.5), stageEvent("trigger", "b", 1, 1),
		stageEvent("trigger", "a", 4, 2), stageEvent("trigger", "b", 8, math.MaxFloat32),
	}, s.run(x).events)
	s.allocatesNothing(x)
}

func TestClassify(t *testing.T) {
	labels := []string{"", "a", "b"}
	plain := stageOf(t, []int{3}, decision.Classify(stageBase, labels, decision.ClassRule{Threshold: 0.5}))
	require.Empty(t, plain.run(nil).events)
	require.Equal(t, []pulse.Event{
		stageEvent("start", "a", 1, 1), stageEvent("end", "a", 2, 0), stageEvent("start", "b", 2, 1),
		stageEvent("end", "b", 3, 0.25), stageEvent("start", "a", 4, 2), stageEvent("end", "a", 5, 2),
	}, plain.run([]float32{1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0.25, 0, 2, 2}).events)

	// With a weight of a quarter, a blip is passed over, and a lasting change leads at its third step.
	smooth := stageOf(t, []int{3}, decision.Classify(stageBase, labels, decision.ClassRule{Smoothing: -0.125 / math.Log(0.75)}))
	a, b := []float32{0, 1, 0}, []float32{0, 0, 1}
	x := slices.Concat(slices.Repeat(a, 5), b, slices.Repeat(a, 14), slices.Repeat(b, 5))
	var changes []string
	for _, e := range smooth.run(x).events {
		changes = append(changes, fmt.Sprintf("%s %s %d %.2f", e.Kind, e.Label, e.Step, e.Score))
	}
	require.Equal(t, []string{"start a 0 1.00", "end a 22 0.42", "start b 22 0.58", "end b 25 0.76"}, changes)
	smooth.allocatesNothing(x)
}

func stageTokens(tokens []string, blank int, x []float32) (events []pulse.Event) {
	last := -1
	for step, row := range slices.Collect(slices.Chunk(x, len(tokens))) {
		best := slices.Index(row, slices.Max(row))
		if best != last && best != blank {
			events = append(events, stageEvent("token", tokens[best], step, row[best]))
		}
		last = best
	}
	return events
}

// stagePhrases tries every phrase at every token.
func stagePhrases(list decision.PhraseList, tokens []string, heard []pulse.Event) (events []pulse.Event) {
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
		ctc := decision.CTCTokens(stageBase, tokens, blank)
		decoder, spotter := stageOf(t, []int{len(tokens)}, ctc), stageOf(t, []int{len(tokens)}, ctc, decision.Phrases(list))
		for _, steps := range []int{0, 1, r.IntN(200)} {
			x := decoder.noise(steps)
			heard := stageTokens(tokens, blank, x)
			require.Equal(t, heard, decoder.run(x).events)
			phrases := stagePhrases(list, tokens, heard)
			require.Equal(t, phrases, spotter.run(x).events)
			total += len(phrases)
		}
		spotter.allocatesNothing(spotter.noise(50))
	}
	require.Greater(t, total, 300)
}

func TestPhrasesFindPatternsOfLabels(t *testing.T) {
	s := stageOf(t, []int{2}, decision.Classify(stageBase, []string{"idle", "run"}, decision.ClassRule{}),
		decision.Phrases(decision.PhraseList{Texts: []string{"restart"}, Tokens: [][]int32{{1, 0, 1}}}))
	require.Equal(t, []pulse.Event{stageEvent("phrase", "restart", 3, 1)}, s.run([]float32{0, 1, 1, 0, 1, 0, 0, 1}).events)
}

func TestMergeEventsAlignsItsInputs(t *testing.T) {
	late := tensor.Pad(0, pulse.Size(0).Plus(-2), pulse.Size(2), tensor.PadConstant)
	branches := [][]pulse.Op{
		{decision.Triggers(stageBase, []string{"now"}, decision.TriggerRule{Threshold: 1})},
		{late, decision.Triggers(stageBase, []string{"early"}, decision.TriggerRule{Threshold: 1})},
		{decision.Segments(stageBase, []string{"high"}, decision.SegmentRule{})},
	}
	merged := stageBuilt(t, []int{1}, func(x *pulse.Wire) *pulse.Wire {
		var wires []*pulse.Wire
		for _, branch := range branches {
			wires = append(wires, stageChain(branch...)(x))
		}
		return x.Graph().Add(decision.MergeEvents(), wires...)
	})
	x := append(merged.noise(100), 2)
	var want []pulse.Event
	for _, branch := range branches {
		want = append(want, stageOf(t, []int{1}, branch...).run(x).events...)
	}
	slices.SortStableFunc(want, func(a, b pulse.Event) int { return cmp.Compare(a.Step, b.Step) })
	require.Equal(t, want, merged.run(x).events)
	require.Empty(t, merged.run(nil).events)
	merged.allocatesNothing(x)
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
		s := stageBuilt(t, []int{1}, func(x *pulse.Wire) *pulse.Wire {
			frames := stageChain(c.front...)(x).Then(dsp.Mono())
			ones := frames.Then(tensor.Mul(), x.Graph().Scalar(0)).Then(tensor.Add(), x.Graph().Scalar(1))
			return ones.Then(tensor.CumSum(0, true, false)).Then(decision.Triggers(c.base, []string{"sixth step"}, decision.TriggerRule{Threshold: 5}))
		})
		events := s.run(s.noise(200)).events
		require.Len(t, events, 1)
		require.InDelta(t, c.time, events[0].Time, 1e-12)
	}
}
