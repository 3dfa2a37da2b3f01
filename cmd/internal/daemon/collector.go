package daemon

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// minHeapGoal spaces out garbage collections, each of which delays results by milliseconds. The NATS
// client allocates every message, so at Go's default a small, busy service collects ten times a second.
const minHeapGoal = 80 << 20

// paceCollector holds the process to minHeapGoal, unless the user has set GOGC. Larger heaps get Go's default.
var paceCollector = sync.OnceFunc(func() {
	if os.Getenv("GOGC") == "" {
		afterCollection(100)
	}
})

func afterCollection(percent int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	// Each change stops the world, so small ones are left out.
	if wanted := gcPercent(live[0].Value.Uint64()); wanted < percent*9/10 || wanted > percent*11/10 {
		percent = wanted
		debug.SetGCPercent(percent)
	}
	runtime.AddCleanup(new(*int), afterCollection, percent)
}

func gcPercent(live uint64) int {
	const minLive = 4 << 20 // what Go's collector assumes
	return max(int(100*minHeapGoal/max(live, minLive))-100, 100)
}
