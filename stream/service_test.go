package stream_test

import (
	"errors"
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
)

func compiled(t *testing.T, build func(g *pulse.Graph)) *pulse.Model {
	g := pulse.NewGraph()
	build(g)
	model, err := ops.Compile(g)
	require.NoError(t, err)
	return model
}

var mono = pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time, 1)}

func TestPortsThatCannotBeSubjectsAreRefused(t *testing.T) {
	for _, name := range []string{"status", "a.b", "a b", "*", ">"} {
		twoInputs := compiled(t, func(g *pulse.Graph) { g.Output("out", g.Source("in", mono).Then(tensor.Add(), g.Source(name, mono))) })
		for _, model := range []*pulse.Model{servicetest.Difference(name), twoInputs} {
			_, err := stream.NewService(model, stream.Config{})
			assert.ErrorIs(t, err, fault.BadPortName, name)
			assert.ErrorContains(t, err, "rename it in a pipeline file")
		}
	}
	loneInput := compiled(t, func(g *pulse.Graph) { g.Output("out/0:1", g.Source("input.1", mono).Then(tensor.Relu())) })
	_, err := stream.NewService(loneInput, stream.Config{})
	assert.NoError(t, err, "a lone input needs no name in a subject")
}

func TestBadConfigsAreRefused(t *testing.T) {
	for _, config := range []stream.Config{
		{Workers: -1}, {Pulse: -1}, {Limits: stream.Limits{Streams: -1}}, {Limits: stream.Limits{Idle: -1}},
		{Inputs: make([]stream.Input, 2)}, {Inputs: []stream.Input{{Rate: -1}}},
	} {
		_, err := stream.NewService(servicetest.Sum(1), config)
		assert.ErrorIs(t, err, fault.BadOption, "%+v", config)
	}
	s := servicetest.Serve(t, servicetest.Sum(1), stream.Config{})
	assert.ErrorIs(t, s.Run(t.Context(), s), fault.BadOption)
}

func TestInputsOfDifferentRatesAndTypesKeepInStep(t *testing.T) {
	model := compiled(t, func(g *pulse.Graph) {
		fast := g.Source("fast", pulse.Fact{Type: pulse.Float32, Shape: []pulse.Dim{pulse.Size(pulse.Time).Times(2), pulse.Size(1)}})
		slow := g.Source("slow", pulse.Fact{Type: pulse.Int64, Shape: mono.Shape})
		g.Output("out", fast.Then(tensor.Slice(0, 0, tensor.End, 2)).Then(tensor.Add(), slow.Then(tensor.Cast(pulse.Float32))).Then(tensor.Cast(pulse.Int64)))
	})
	s := servicetest.Serve(t, model, stream.Config{})
	s.Deliver(stream.Message{Stream: "a", Input: "fast", Data: f32(10, 11, 20), HasOffset: true})
	s.Deliver(stream.Message{Stream: "a", Input: "slow", Data: f32(1, 2, 3, 4), End: true})
	s.Deliver(stream.Message{Stream: "a", Input: "fast", Data: f32(31, 40, 41), HasOffset: true, Offset: 20, End: true})
	s.Stop()
	assert.Equal(t, "[11] gap [44] end request", s.Story("a").String())
}

func TestAStreamTooShortForTheModelFails(t *testing.T) {
	model := compiled(t, func(g *pulse.Graph) {
		g.Output("out", g.Source("in", mono).Then(tensor.Frames(0, tensor.Framing{Size: 2, Hop: 2})))
	})
	s := servicetest.Serve(t, model, stream.Config{})
	s.Deliver(stream.Message{Stream: "a", Data: f32(1), End: true})
	s.Deliver(stream.Message{Stream: "a", Data: f32(2, 3), End: true})
	s.Stop()
	assert.Equal(t, "error input.length [2 3] end request", s.Story("a").String())
}

func TestResultsThatCannotBeSentAreReported(t *testing.T) {
	var unsent []error
	broken := errors.New("broken")
	s := servicetest.Serve(t, servicetest.Sum(1), stream.Config{Hooks: stream.Hooks{Unsent: func(err error) { unsent = append(unsent, err) }}})
	s.Watch = func(stream.Result) error { return broken }
	s.Deliver(stream.Message{Stream: "a", Data: f32(1)})
	s.Stop()
	assert.Equal(t, []error{broken, broken}, unsent)
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestOpensAndClosesLeakNothing(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	const atOnce = 100
	streams := 100_000
	if testing.Short() {
		streams = 5000
	}
	s, ended := servicetest.Serve(t, servicetest.Meter(1), stream.Config{Inputs: servicetest.Audio()}), make(chan struct{}, atOnce)
	defer s.Stop()
	s.Watch = func(result stream.Result) error {
		if result.Output == stream.StatusOutput {
			ended <- struct{}{}
		}
		return nil
	}
	data, next := servicetest.Noise(1, 40), 0
	churn := func(streams int) {
		for range streams / atOnce {
			for range atOnce {
				next++
				s.Deliver(stream.Message{Stream: strconv.Itoa(next), Data: data, End: true})
			}
			for range atOnce {
				<-ended
			}
		}
	}
	churn(1000)
	before := liveHeap()
	churn(streams)
	// A stream that stayed would hold several hundred bytes.
	assert.Less(t, liveHeap()-before, int64(512<<10))
}

func TestAPulseAllocatesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		model    *pulse.Model
		inputs   []stream.Input
		messages []stream.Message
	}{
		"plain":      {servicetest.Sum(1), servicetest.Audio(), []stream.Message{{Stream: "a"}, {Stream: "b", Format: "s24le;channels=2"}}},
		"resampled":  {servicetest.Sum(1), servicetest.Audio(), []stream.Message{{Stream: "a", Format: "mulaw;rate=8000"}}},
		"two inputs": {servicetest.Difference("out"), nil, []stream.Message{{Stream: "a", Input: "left"}, {Stream: "a", Input: "right"}}},
	} {
		synctest.Test(t, func(t *testing.T) {
			s, rows := servicetest.Serve(t, c.model, stream.Config{Inputs: c.inputs, Workers: 1}), 0
			s.Watch = func(result stream.Result) error {
				rows += result.Rows
				return nil
			}
			data, offset := make([]byte, 600), int64(0)
			assert.Zero(t, testing.AllocsPerRun(200, func() {
				for _, m := range c.messages {
					m.Data, m.Offset, m.HasOffset = data, offset, true
					s.Deliver(m)
				}
				offset += int64(len(data))
				synctest.Wait()
			}), name)
			assert.Greater(t, rows, 200*100, name)
		})
	}
}
