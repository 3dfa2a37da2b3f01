package memory

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// Between two collections of a load, the heap may grow by a sixteenth, within these bounds.
const leastSlack, mostSlack = 8 << 20, 24 << 20

// Reclaim collects garbage if the heap has grown by some 8 to 24 MB since the last collection. Left
// alone, Go waits until the heap has doubled, and a model's weights would then count twice in its peak.
//
// A collection takes time in proportion to the memory that holds pointers, so a program with much of
// that gets as much more slack. A call that does not collect takes about a microsecond.
func Reclaim() {
	samples := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/heap:bytes"}, {Name: "/memory/classes/heap/free:bytes"}}
	metrics.Read(samples)
	now, live, withPointers := samples[0].Value.Uint64(), samples[1].Value.Uint64(), samples[2].Value.Uint64()
	switch unused := samples[3].Value.Uint64(); {
	case now <= live+max(leastSlack, min(live/16, mostSlack), min(withPointers, live)/2):
	case unused > leastSlack:
		debug.FreeOSMemory() // What the last collection freed is in pieces too small for what came since.
	default:
		runtime.GC()
	}
}
