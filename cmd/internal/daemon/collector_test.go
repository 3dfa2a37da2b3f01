package daemon

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOnlyASmallHeapGetsExtraRoom(t *testing.T) {
	t.Setenv("GOGC", "")
	paceCollector()
	settlesWithin := func(least, most uint64) {
		require.Eventually(t, func() bool {
			runtime.GC()
			goal := []metrics.Sample{{Name: "/gc/heap/goal:bytes"}}
			metrics.Read(goal)
			return goal[0].Value.Uint64() > least && goal[0].Value.Uint64() < most
		}, time.Minute, 10*time.Millisecond)
	}
	large := make([]byte, minHeapGoal)
	settlesWithin(2*minHeapGoal, 5*minHeapGoal/2)
	runtime.KeepAlive(large)
	settlesWithin(3*minHeapGoal/4, 3*minHeapGoal/2)
}
