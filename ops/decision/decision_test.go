package decision_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/stagetest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

func TestEventsWaitForTheInputThatTheyAreTimedAt(t *testing.T) {
	// Every fourth sample stands for itself and the next three.
	s := stagetest.Built(t, []int{1}, func(x *pulse.Wire) *pulse.Wire {
		g := x.Graph()
		fourth := x.Then(tensor.Frames(0, tensor.Framing{Size: 1, Hop: 4})).Then(tensor.MoveAxis(0, 2))
		ramp := fourth.Then(tensor.ConvTranspose(tensor.Geometry{Strides: []int{4}}, 1), g.Const(pulse.Floats([]float32{1, 2, 3, 4}, 1, 1, 4)))
		return ramp.Then(tensor.MoveAxis(2, 0)).Then(decision.Triggers(eightHertz, []string{"high"}, decision.TriggerRule{Threshold: 4}))
	})
	x := []float32{1, 0, 0, 0, 1, 0, 0, 0}
	whole, cutShort := s.Run(x).Events, s.Run(x[:5]).Events
	require.Len(t, whole, 2)
	require.Greater(t, whole[1].Time, 5.0/8)
	whole[1].Time = 5.0 / 8
	require.Equal(t, whole, cutShort)
	s.AllocatesNothing(x)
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
	g := stagetest.Graph([]int{1}, stagetest.Chain(failing{}, decision.Segments(eightHertz, []string{"a"}, decision.SegmentRule{On: 1, Off: 1})))
	g.Output("late", g.Sources()[0].Then(tensor.Pad(0, pulse.Size(0), pulse.Size(3), tensor.PadConstant)))
	model, err := ops.Compile(g)
	require.NoError(t, err)
	failed, sound, batch := stagetest.Listen(model), stagetest.Listen(model), model.NewBatch()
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
	require.Equal(t, []pulse.Event{eventAt("start", "a", 1, 2), eventAt("end", "a", 3, 2)}, failed.Events)
	require.Equal(t, []pulse.Event{eventAt("start", "a", 0, 3), eventAt("end", "a", 4, 3)}, sound.Events)
	require.Equal(t, 4, sound.Rows, "the padding is no part of an input that broke off")
	require.ErrorIs(t, sound.Write([]float32{0}), pulse.Code("running.ended"))
}

func TestAStreamKeepsItsStartUntilReset(t *testing.T) {
	s := stagetest.Of(t, []int{1}, decision.Segments(eightHertz, []string{"a"}, decision.SegmentRule{On: 1, Off: 1, Padding: 0.25}))
	require.Equal(t, 2.5, s.Model.Seconds(20))
	first, second := stagetest.Listen(s.Model), stagetest.Listen(s.Model)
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
		{Kind: "start", Label: "a", Step: 1, Time: 4.96, Score: 1}, {Kind: "end", Label: "a", Step: 2, Time: 5.21, Score: 1}, eventAt("start", "a", 0, 1),
	}, slices.Concat(first.Events, second.Events))
}

func TestAStreamTellsOfScoresThatMeanNothing(t *testing.T) {
	stream := stagetest.Listen(tunable(t, false).Model)
	for score, unsound := range map[float64]bool{math.NaN(): true, math.Inf(1): true, math.Inf(-1): false, math.MaxFloat32: false} {
		stream.Reset()
		require.NoError(t, stream.Write([]float32{0, float32(score), 0, 0}))
		require.NoError(t, stream.Flush())
		require.Equal(t, unsound, stream.Unsound(), score)
	}
}

// tunable builds every decision with one of two choices for all its settings.
func tunable(t *testing.T, other bool) *stagetest.Stage {
	base, mark, n := eightHertz, "", 0.0
	if other {
		base.Offset, mark, n = 2, "'", 0.25
	}
	labels := func(name string) []string { return []string{name + "0" + mark, name + "1" + mark} }
	return stagetest.Built(t, []int{2}, func(x *pulse.Wire) *pulse.Wire {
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
	require.Equal(t, own.Model.Hash(), other.Model.Hash())
	tuning, err := own.Model.Tune(other.Model.Settings())
	require.NoError(t, err)
	x := own.Noise(200)

	plain, tuned, batch := stagetest.Listen(own.Model), stagetest.Listen(own.Model), own.Model.NewBatch()
	require.NoError(t, tuned.Tune(tuning))
	tuned.Reset()
	for piece := range slices.Chunk(x, 14) {
		require.NoError(t, batch.Add(plain.Stream, 0, piece))
		require.NoError(t, batch.Add(tuned.Stream, 0, piece))
		batch.Run()
	}
	require.NoError(t, errors.Join(plain.Flush(), tuned.Flush()))
	require.Equal(t, own.Run(x).Events, plain.Events)
	require.Equal(t, other.Run(x).Events, tuned.Events)
	require.NotEqual(t, len(plain.Events), len(tuned.Events))

	// A change under a live stream does what a restart with other settings does.
	live, restarted := stagetest.Listen(own.Model), stagetest.Listen(other.Model)
	require.NoError(t, live.Write(x[:200]))
	snapshot, err := live.Snapshot(nil)
	require.NoError(t, err)
	live.Events = nil
	require.NoError(t, errors.Join(live.Tune(tuning), live.Write(x[200:]), live.Flush()))
	require.NoError(t, errors.Join(restarted.Restore(snapshot), restarted.Write(x[200:]), restarted.Flush()))
	require.Equal(t, restarted.Events, live.Events)

	quiet := own.Model.Open(func(pulse.Output) {})
	require.Zero(t, testing.AllocsPerRun(5, func() {
		quiet.Reset()
		_, _, _, _ = quiet.Tune(tuning), quiet.Write(x), quiet.Tune(nil), quiet.Write(x)
		quiet.Interrupt()
	}))
	require.ErrorContains(t, restarted.Tune(tuning), "another model")
}

func TestSegmentsStayInOrderWhileTheirSettingsChange(t *testing.T) {
	r := rand.New(rand.NewPCG(9, 10))
	s := stagetest.Built(t, []int{1}, func(x *pulse.Wire) *pulse.Wire {
		x.Graph().Label("s")
		return x.Then(decision.Segments(eightHertz, []string{"a"}, decision.SegmentRule{DeriveOff: true}))
	})
	seconds := func() string { return strconv.FormatFloat(float64(r.IntN(2)*r.IntN(12))/16, 'f', -1, 64) }
	for range 100 {
		stream, length := stagetest.Listen(s.Model), 0
		for range 30 {
			tuning, err := s.Model.Tune(pulse.Settings{
				"s.threshold": seconds(), "s.min_duration": seconds(), "s.min_silence": seconds(), "s.padding": seconds(),
				"s.rule": []string{`"gaps"`, `"silero"`}[r.IntN(2)],
			})
			x := s.Noise(r.IntN(6))
			require.NoError(t, errors.Join(err, stream.Tune(tuning), stream.Write(x)))
			length += len(x)
		}
		require.NoError(t, stream.Flush())
		stagetest.RequireClosed(t, stream.Events, float64(length)/8)
		for i := 1; i < len(stream.Events); i++ {
			require.LessOrEqual(t, stream.Events[i-1].Time, stream.Events[i].Time)
		}
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	model := tunable(t, true).Model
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
