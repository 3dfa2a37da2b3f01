package stream_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
)

func lowered(to string) stream.Message { return set("alarm.threshold=" + to + ",alarm.release=null") }

func (l *logbook) withoutRows() string {
	return tell(slices.DeleteFunc(slices.Clone(l.results), func(r stream.Result) bool { return r.Rows > 0 }))
}

func TestRowsThatWaitForAnotherInputKeepTheirSettings(t *testing.T) {
	model := compiled(t, func(g *pulse.Graph) {
		sum := g.Source("a", mono).Then(tensor.Add(), g.Source("b", mono))
		g.Label("alarm")
		g.Output("alarm", sum.Then(decision.Segments(decision.TimeBase{Rate: 1}, []string{"hot"}, decision.SegmentRule{On: 5, Off: 5})))
	})
	to := func(input string, m stream.Message) stream.Message {
		m.Input = input
		return m
	}
	threes := func(count int) stream.Message {
		return stream.Message{Data: servicetest.F32(slices.Repeat([]float32{3}, count)...)}
	}
	zeros := stream.Message{Data: make([]byte, 4*6)}
	for name, c := range map[string]struct {
		messages []stream.Message
		want     []int64
	}{
		"samples":     {[]stream.Message{to("a", threes(3)), lowered("2"), to("a", threes(3)), to("b", zeros)}, []int64{3}},
		"two changes": {[]stream.Message{to("a", threes(2)), lowered("2"), to("a", threes(2)), lowered("9"), to("a", threes(2)), to("b", zeros)}, []int64{2, 4}},
		"readings": {[]stream.Message{
			to("a", reading(0, 3)), to("a", reading(1, 3)), lowered("2"), to("a", reading(2, 3)),
			to("b", reading(0, 0)), to("b", reading(1, 0)), to("b", reading(2, 0)),
		}, []int64{2}},
	} {
		for _, moves := range []bool{false, true} {
			l := newLogbook(t, model, stream.Config{Inputs: []stream.Input{{Rate: 1}, {Rate: 1}}})
			for _, m := range c.messages {
				l.send(m)
				if moves {
					require.NoError(t, l.Restore(l.snapshot()))
				}
			}
			var steps []int64
			for _, result := range l.results {
				steps = append(steps, result.Step)
			}
			assert.Equal(t, c.want, steps, name)
		}
	}
}

func TestWaitingReadingsKeepTheirSettings(t *testing.T) {
	for want, messages := range map[string][]stream.Message{
		"gap@15m0s start@15m1s": append(steadily(5, 3), reading(900, 3), lowered("2"), reading(901, 3)),
		"start@6s end@7s":       append(steadily(4, 3), reading(5, 3), lowered("2"), reading(6, 3), lowered("9"), reading(7, 3), reading(4, 3)),
	} {
		l := newLogbook(t, gauge(t), gaugeConfig())
		l.send(messages...)
		assert.Equal(t, want, l.withoutRows())
	}
}

func TestATableThatIsEditedBetweenTwoRunsJudgesNoEarlierReading(t *testing.T) {
	config := gaugeConfig()
	config.StateFile = t.TempDir() + "/state"
	var starts []int64
	config.Hooks = stream.WithResultHook(config.Hooks, func(r stream.Result) {
		if r.Output == "alarm" {
			starts = append(starts, r.Step)
		}
	})
	serve := func(seconds ...int) {
		d := servicetest.Serve(t, gauge(t), config)
		for _, second := range seconds {
			m := reading(second, 3)
			m.Stream = "a"
			d.Deliver(m)
		}
		d.Stop()
	}
	serve(0, 60)
	config.Settings = thresholdOf("a", "2")
	serve(120)
	assert.Equal(t, []int64{120}, starts)
}

func TestListsThatAreNewestFirstGiveTheEventsOfReadingsInOrder(t *testing.T) {
	var objects []string
	for second := range 60 {
		objects = append(objects, readingText(second, float32(second%20/2)))
	}
	told := func(size int) string {
		l := newLogbook(t, gauge(t), gaugeConfig())
		for list := range slices.Chunk(objects, size) {
			l.send(text(fmt.Sprint("[", strings.Join(list, ","), "]")))
		}
		l.send(stream.Message{End: true})
		return l.withoutRows()
	}
	want := told(1)
	require.Contains(t, want, "start@50s")
	assert.Equal(t, want, told(60))
	slices.Reverse(objects)
	for _, size := range []int{2, 7, 60} {
		assert.Equal(t, want, told(size), "in lists of %d", size)
	}
}

func TestAMissingTimeCostsOnlyItsOwnReading(t *testing.T) {
	for _, missing := range []string{`""`, "null"} {
		l := newLogbook(t, gauge(t), gaugeConfig())
		l.send(text(fmt.Sprintf(`[%s,{"ts":%s,"rms":9},%s]`, readingText(0, 1), missing, readingText(1, 2))))
		assert.Equal(t, "[1 3]@0s refused:input.time@2s", tell(l.results))
	}
}
