package ops_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
)

// A listener is a stream that keeps its events, and counts its rows.
type listener struct {
	*pulse.Stream
	events []pulse.Event
	rows   int
}

func listen(model *pulse.Model) *listener {
	l := &listener{}
	l.Stream = model.Open(func(out pulse.Output) {
		l.rows += out.Rows
		if out.Event.Kind != "" {
			l.events = append(l.events, out.Event)
		}
	})
	return l
}

// requireClosed checks that each start has its end, and that no event lies outside the input.
func requireClosed(t *testing.T, events []pulse.Event, length float64, context ...any) {
	t.Helper()
	open := map[string]float64{}
	for _, e := range events {
		require.True(t, e.Time >= 0 && e.Time <= length, "%v: %+v is outside 0 to %g", context, e, length)
		start, isOpen := open[e.Label]
		require.Equal(t, e.Kind == "end", isOpen, "%v: %+v in %+v", context, e, events)
		require.LessOrEqual(t, start, e.Time, context...)
		delete(open, e.Label)
		if e.Kind == "start" {
			open[e.Label] = e.Time
		}
	}
	require.Empty(t, open, context...)
}

// everyDecision merges all kinds of decision on scores of the shape [T, 2].
func everyDecision(scores *pulse.Wire, r *rand.Rand) *pulse.Wire {
	seconds := func() float64 { return float64(r.IntN(2)*r.IntN(12)) / 16 }
	segments := func(name string, silero bool) *pulse.Wire {
		rule := decision.SegmentRule{Off: -0.1, MinDuration: seconds(), MinSilence: seconds(), Padding: seconds(), Silero: silero}
		return scores.Then(decision.Segments(stageBase, []string{name + "0", name + "1"}, rule))
	}
	tokens := scores.Then(decision.CTCTokens(stageBase, []string{"blank", "token"}, 0))
	return scores.Graph().Add(decision.MergeEvents(), segments("gaps", false), segments("silero", true), tokens,
		scores.Then(decision.Triggers(stageBase, []string{"rise0", "rise1"}, decision.TriggerRule{})),
		scores.Then(decision.Classify(stageBase, []string{"lead0", "lead1"}, decision.ClassRule{})),
		tokens.Then(decision.Phrases(decision.PhraseList{Texts: []string{"twice"}, Tokens: [][]int32{{1, 1}}})))
}

// The models change the rate and the length in every way, so some give rows for input that never comes.
func TestEventsStayWithinTheInputAndAreClosedHoweverItEnds(t *testing.T) {
	rules := []func(*maker, *pulse.Wire) *pulse.Wire{
		(*maker).conv, (*maker).pool, (*maker).convTranspose, (*maker).pad, (*maker).slice, (*maker).resize, (*maker).splitTime, (*maker).shuffle,
	}
	graphs, total := *graphCount/10, 0
	if testing.Short() {
		graphs /= 5
	}
	for seed := range uint64(graphs) {
		m := newMaker(seed)
		x := m.g.Source("x", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time, 1, 1)}).Then(tensor.Transpose(1, 2, 0))
		for range m.between(1, 3) {
			x = oneOf(m, rules...)(m, x)
		}
		if !sym.Grows(lengthOf(x)) {
			continue
		}
		m.g.Output("events", everyDecision(m.project(x, 2).Then(tensor.Transpose(2, 0, 1)), m.Rand))
		model, err := ops.Compile(m.g)
		require.NoError(t, err, "seed %d", seed)
		for _, length := range []int{1, 2, 3, m.between(4, 12), m.between(12, 60), m.between(12, 60)} {
			input := streamtest.Random(m.Rand, 1, length, 1, 1)
			flushed, interrupted := listen(model), listen(model)
			require.NoError(t, interrupted.Write(input.Floats))
			for i := range input.Floats {
				require.NoError(t, flushed.Write(input.Floats[i:i+1]))
			}
			require.Equal(t, flushed.events, interrupted.events, "seed %d", seed)
			interrupted.Interrupt()
			requireClosed(t, interrupted.events, float64(length)/8, "interrupted; seed and length", seed, length)
			if err := flushed.Flush(); err != nil {
				require.ErrorIs(t, err, pulse.Code("input.length"))
				require.Equal(t, interrupted.events, flushed.events, "seed %d", seed)
			}
			requireClosed(t, flushed.events, float64(length)/8, "flushed; seed and length", seed, length)
			total += len(flushed.events)
		}
	}
	require.Greater(t, total, 50*graphs)
}

func TestEventsWaitForTheInputThatTheyAreTimedAt(t *testing.T) {
	// Every fourth sample stands for itself and the next three.
	s := stageBuilt(t, []int{1}, func(x *pulse.Wire) *pulse.Wire {
		g := x.Graph()
		fourth := x.Then(tensor.Frames(0, tensor.Framing{Size: 1, Hop: 4})).Then(tensor.MoveAxis(0, 2))
		ramp := fourth.Then(tensor.ConvTranspose(tensor.Geometry{Strides: []int{4}}, 1), g.Const(pulse.Floats([]float32{1, 2, 3, 4}, 1, 1, 4)))
		return ramp.Then(tensor.MoveAxis(2, 0)).Then(decision.Triggers(stageBase, []string{"high"}, decision.TriggerRule{Threshold: 4}))
	})
	x := []float32{1, 0, 0, 0, 1, 0, 0, 0}
	whole, cutShort := s.run(x).events, s.run(x[:5]).events
	require.Len(t, whole, 2)
	require.Greater(t, whole[1].Time, 5.0/8)
	whole[1].Time = 5.0 / 8
	require.Equal(t, whole, cutShort)
	s.allocatesNothing(x)
}

// failing passes its input on, and fails at a negative value.
type failing struct{}

func (failing) Name() string                                { return "Failing" }
func (failing) Infer(t *pulse.Typing) ([]pulse.Fact, error) { return t.In[:1], nil }
func (failing) State([]pulse.Fact) []*pulse.Tensor          { return nil }
func (f failing) Eval(c *pulse.Call) error                  { return f.Step(c) }

func (failing) Step(c *pulse.Call) error {
	copy(c.Out[0].Floats, c.In[0].Floats)
	if slices.Min(c.In[0].Floats) < 0 {
		return errors.New("negative")
	}
	return nil
}

func TestInterruptClosesAFailedStreamAndLeavesItsBatchAlone(t *testing.T) {
	g := stageGraph([]int{1}, stageChain(failing{}, decision.Segments(stageBase, []string{"a"}, decision.SegmentRule{On: 1, Off: 1})))
	g.Output("late", g.Sources()[0].Then(tensor.Pad(0, pulse.Size(0), pulse.Size(3), tensor.PadConstant)))
	model, err := ops.Compile(g)
	require.NoError(t, err)
	failed, sound, batch := listen(model), listen(model), model.NewBatch()
	for _, score := range []float32{0, 2, 1, -1} {
		require.NoError(t, batch.Add(failed.Stream, 0, []float32{score}))
		require.NoError(t, batch.Add(sound.Stream, 0, []float32{3}))
		batch.Run()
	}
	require.Error(t, failed.Flush())
	for range 2 {
		failed.Interrupt()
		sound.Interrupt()
	}
	require.Equal(t, []pulse.Event{stageEvent("start", "a", 1, 2), stageEvent("end", "a", 3, 2)}, failed.events)
	require.Equal(t, []pulse.Event{stageEvent("start", "a", 0, 3), stageEvent("end", "a", 4, 3)}, sound.events)
	require.Equal(t, 4, sound.rows, "the padding is no part of an input that broke off")
	require.ErrorIs(t, sound.Write([]float32{0}), pulse.Code("running.ended"))
}

func TestAStreamKeepsItsStartUntilReset(t *testing.T) {
	s := stageOf(t, []int{1}, decision.Segments(stageBase, []string{"a"}, decision.SegmentRule{On: 1, Off: 1, Padding: 0.25}))
	require.Equal(t, 2.5, s.model.Seconds(20))
	first, second := listen(s.model), listen(s.model)
	require.ErrorIs(t, first.StartAt(-1), pulse.Code("config.invalid"))
	require.NoError(t, first.StartAt(4.96))
	require.NoError(t, first.Write([]float32{0, 1}))
	require.ErrorContains(t, first.StartAt(1), "has begun")
	snapshot, err := first.Snapshot(nil)
	require.NoError(t, err)
	require.NoError(t, second.Restore(snapshot))
	require.NoError(t, second.Flush())
	second.Reset()
	require.NoError(t, second.Write([]float32{1}))
	require.Equal(t, []pulse.Event{
		{Kind: "start", Label: "a", Step: 1, Time: 4.96, Score: 1}, {Kind: "end", Label: "a", Step: 2, Time: 5.21, Score: 1}, stageEvent("start", "a", 0, 1),
	}, slices.Concat(first.events, second.events))
}

func TestAStreamTellsOfScoresThatMeanNothing(t *testing.T) {
	stream := listen(tunable(t, false).model)
	for score, unsound := range map[float64]bool{math.NaN(): true, math.Inf(1): true, math.Inf(-1): false, math.MaxFloat32: false} {
		stream.Reset()
		require.NoError(t, stream.Write([]float32{0, float32(score), 0, 0}))
		require.NoError(t, stream.Flush())
		require.Equal(t, unsound, stream.Unsound(), score)
	}
}

// tunable builds every decision with one of two choices for all its settings.
func tunable(t *testing.T, other bool) *stageUnderTest {
	base, mark, n := stageBase, "", 0.0
	if other {
		base.Offset, mark, n = 2, "'", 0.25
	}
	labels := func(name string) []string { return []string{name + "0" + mark, name + "1" + mark} }
	return stageBuilt(t, []int{2}, func(x *pulse.Wire) *pulse.Wire {
		var events []*pulse.Wire
		for i, op := range []pulse.Op{
			decision.Segments(base, labels("high"), decision.SegmentRule{On: float32(n), DeriveOff: !other, MinDuration: n, MinSilence: n, Padding: n, Silero: other}),
			decision.Triggers(base, labels("rise"), decision.TriggerRule{Threshold: float32(n), Refractory: 2 * n}),
			decision.Classify(base, labels("lead"), decision.ClassRule{Smoothing: n, Threshold: float32(n), Background: labels("lead")[:int(4*n)]}),
			decision.CTCTokens(base, labels("token"), 0),
		} {
			x.Graph().Label("d" + strconv.Itoa(i))
			events = append(events, x.Then(op))
		}
		return x.Graph().Add(decision.MergeEvents(), events...)
	})
}

func TestATunedStreamIsAStreamOfTheModelWithThoseSettings(t *testing.T) {
	own, other := tunable(t, false), tunable(t, true)
	require.Equal(t, own.model.Hash(), other.model.Hash())
	tuning, err := own.model.Tune(other.model.Settings())
	require.NoError(t, err)
	x := own.noise(200)

	plain, tuned, batch := listen(own.model), listen(own.model), own.model.NewBatch()
	require.NoError(t, tuned.Tune(tuning))
	tuned.Reset()
	for piece := range slices.Chunk(x, 14) {
		require.NoError(t, batch.Add(plain.Stream, 0, piece))
		require.NoError(t, batch.Add(tuned.Stream, 0, piece))
		batch.Run()
	}
	require.NoError(t, errors.Join(plain.Flush(), tuned.Flush()))
	require.Equal(t, own.run(x).events, plain.events)
	require.Equal(t, other.run(x).events, tuned.events)
	require.NotEqual(t, len(plain.events), len(tuned.events))

	// A change under a live stream does what a restart with other settings does.
	live, restarted := listen(own.model), listen(other.model)
	require.NoError(t, live.Write(x[:200]))
	snapshot, err := live.Snapshot(nil)
	require.NoError(t, err)
	live.events = nil
	require.NoError(t, errors.Join(live.Tune(tuning), live.Write(x[200:]), live.Flush()))
	require.NoError(t, errors.Join(restarted.Restore(snapshot), restarted.Write(x[200:]), restarted.Flush()))
	require.Equal(t, restarted.events, live.events)

	quiet := own.model.Open(func(pulse.Output) {})
	require.Zero(t, testing.AllocsPerRun(5, func() {
		quiet.Reset()
		_, _, _, _ = quiet.Tune(tuning), quiet.Write(x), quiet.Tune(nil), quiet.Write(x)
		quiet.Interrupt()
	}))
	require.ErrorContains(t, restarted.Tune(tuning), "another model")
}

func TestSegmentsStayInOrderWhileTheirSettingsChange(t *testing.T) {
	r := rand.New(rand.NewPCG(9, 10))
	s := stageBuilt(t, []int{1}, func(x *pulse.Wire) *pulse.Wire {
		x.Graph().Label("s")
		return x.Then(decision.Segments(stageBase, []string{"a"}, decision.SegmentRule{DeriveOff: true}))
	})
	seconds := func() string { return strconv.FormatFloat(float64(r.IntN(2)*r.IntN(12))/16, 'f', -1, 64) }
	for range 100 {
		stream, length := listen(s.model), 0
		for range 30 {
			tuning, err := s.model.Tune(pulse.Settings{
				"s.threshold": seconds(), "s.min_duration": seconds(), "s.min_silence": seconds(), "s.padding": seconds(),
				"s.rule": []string{`"gaps"`, `"silero"`}[r.IntN(2)],
			})
			x := s.noise(r.IntN(6))
			require.NoError(t, errors.Join(err, stream.Tune(tuning), stream.Write(x)))
			length += len(x)
		}
		require.NoError(t, stream.Flush())
		requireClosed(t, stream.events, float64(length)/8)
		for i := 1; i < len(stream.events); i++ {
			require.LessOrEqual(t, stream.events[i-1].Time, stream.events[i].Time)
		}
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	model := tunable(t, true).model
	for _, c := range [][3]string{
		{"d0.treshold", "1", "d0.threshold"},
		{"d0.threshold", "high", `threshold cannot be "high"`},
		{"d0.threshold", "null", `threshold cannot be "null"`},
		{"d0.threshold", "", `threshold cannot be ""`},
		{"d0.threshold", "1e39", `threshold cannot be "1e39"`},
		{"d0.threshold", "-1", "is above the one that starts it"},
		{"d0.padding", "-1", "padding must be 0 seconds or more"},
		{"d0.rule", `"other"`, `the rule must be "gaps" or "silero"`},
		{"d1.labels", `["one"]`, "a label for each of the 2 scores"},
		{"d2.background", `["none"]`, "not among the labels"},
	} {
		_, err := model.Tune(pulse.Settings{c[0]: c[1]})
		require.ErrorContains(t, err, c[2], c)
	}
}
