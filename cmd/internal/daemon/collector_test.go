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
	large := make([]byte, leastHeapGoal)
	settlesWithin(2*leastHeapGoal, 5*leastHeapGoal/2)
	runtime.KeepAlive(large)
	settlesWithin(3*leastHeapGoal/4, 3*leastHeapGoal/2)
}
