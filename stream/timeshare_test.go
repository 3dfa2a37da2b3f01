//go:build unix

package stream_test

import (
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
)

// toil is a step of a model that keeps its core for at least a quarter of a millisecond, and then reports.
type toil struct{ done func() }

func (toil) Name() string                                { return "Toil" }
func (toil) String() string                              { return "Toil" }
func (toil) Infer(t *pulse.Typing) ([]pulse.Fact, error) { return t.In[:1], nil }
func (toil) State([]pulse.Fact) []*pulse.Tensor          { return nil }

func (toil) Eval(c *pulse.Call) error {
	copy(c.Out[0].Floats, c.In[0].Floats)
	return nil
}

func (w toil) Step(c *pulse.Call) error {
	for start := time.Now(); time.Since(start) < 250*time.Microsecond; {
		runtime.KeepAlive(c)
	}
	w.done()
	return w.Eval(c)
}

// The light service's delay is counted in steps of the heavy one, which a busy machine makes no more.
// Go's own scheduler would let some 40 pass before it even looked at the light one's input.
func TestAHeavyBatchLetsALightPipelineRun(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const trials, stepsEach = 9, 64
	network, sender, err := os.Pipe()
	require.NoError(t, err)
	defer network.Close()
	defer sender.Close()

	var steps atomic.Int64
	g := pulse.NewGraph()
	g.Source("in", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(pulse.Time, 1)})
	step := toil{func() {
		if steps.Add(1)%stepsEach == 1 {
			_, _ = sender.Write([]byte{0})
		}
	}}
	for range trials*stepsEach - 1 {
		g.Chain(step)
	}
	g.Output("out", g.Chain(step))
	model, err := ops.Compile(g)
	require.NoError(t, err)
	heavy := servicetest.Serve(t, model, stream.Config{})
	light := servicetest.Serve(t, servicetest.Sum(1), stream.Config{})
	answered := make(chan int64, 1)
	light.Watch = func(result stream.Result) error {
		if result.Rows > 0 {
			answered <- steps.Load()
		}
		return nil
	}

	heavy.Deliver(stream.Message{Stream: "a", Data: f32(1)}) // All trials fall within this one batch.
	var delays []int64
	for trial := range int64(trials) {
		_, err := network.Read(make([]byte, 1))
		require.NoError(t, err)
		light.Deliver(stream.Message{Stream: "b", Data: f32(1)})
		delays = append(delays, <-answered-trial*stepsEach)
	}
	slices.Sort(delays)
	require.LessOrEqual(t, delays[trials/2], int64(8), "%v", delays)
}
