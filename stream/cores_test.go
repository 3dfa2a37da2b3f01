package stream_test

import (
	"bytes"
	"runtime"
	"runtime/pprof"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
)

func TestALoneStreamOfALargeModelGetsTheIdleCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2))
	const channels = 1500
	model := compiled(t, func(g *pulse.Graph) {
		weights := pulse.NewTensor(pulse.Float32, channels, channels, 1)
		for i := range weights.Floats {
			weights.Floats[i] = 1
		}
		x := g.Source("in", pulse.Fact{Type: pulse.Float32, Shape: pulse.Sizes(1, channels, pulse.Time)})
		g.Output("out", x.Then(ops.Conv(ops.Geometry{}, 1), g.Const(weights)))
	})
	helpers := func() int {
		var stacks bytes.Buffer
		assert.NoError(t, pprof.Lookup("goroutine").WriteTo(&stacks, 2))
		return bytes.Count(stacks.Bytes(), []byte("plan.(*helper).rouse"))
	}
	require.Eventually(t, func() bool { return helpers() == 0 }, time.Minute, 10*time.Millisecond, "those of earlier tests")
	for _, workers := range []int{1, 2} {
		var helped atomic.Bool
		s := servicetest.Serve(t, model, stream.Config{Workers: workers, Hooks: stream.Hooks{Batch: func(int, int) { helped.Store(helped.Load() || helpers() > 0) }}})
		s.Deliver(stream.Message{Stream: "a", Data: ones(channels), End: true})
		s.Stop()
		assert.Equal(t, workers > 1, helped.Load())
	}
}
