// Package timeshare has long computations take turns on the cores in slices of half a millisecond.
//
// Go's own slices last 10 ms, and while every core computes it looks at the network only that often. A heavy
// model would so delay a light one's input, its work and its results by 10 ms each.
package timeshare

import (
	"runtime"
	"runtime/metrics"
	"time"
)

const (
	slice, longestSlice = 500 * time.Microsecond, 5 * time.Millisecond
	// freshSlice is longer, so that a task which keeps up with its input gets through it ahead of those that do not.
	freshSlice = 2 * time.Millisecond
	// Calls of Pause that come within quickCalls of each other skip the clock, up to mostSkipped in a row.
	quickCalls  = 10 * time.Microsecond
	mostSkipped = 15
)

// A Task is one goroutine's computation.
type Task struct {
	// Times count from born, since that reads only the monotonic clock.
	born                 time.Time
	checked, due, waited time.Duration
	skip, skipped        int

	samples []metrics.Sample
	bell    bell
}

// New returns a task whose slice has begun. Close it.
func New() *Task {
	return &Task{born: time.Now(), due: slice, samples: []metrics.Sample{
		{Name: "/sched/gomaxprocs:threads"}, {Name: "/sched/goroutines/running:goroutines"}, {Name: "/sched/goroutines/runnable:goroutines"},
	}}
}

// Close releases what the task holds.
func (t *Task) Close() { t.bell.close() }

// Woken begins a new slice, after the goroutine has slept.
func (t *Task) Woken() { t.due = time.Since(t.born) + freshSlice }

// Pause is Yield for a caller that may come back within nanoseconds.
func (t *Task) Pause() {
	if t.skipped < t.skip {
		t.skipped++
		return
	}
	t.Yield()
}

// Yield returns at once, unless the slice is used up and no core is idle. Then all that can run gets its turn first.
func (t *Task) Yield() {
	now := time.Since(t.born)
	t.skip, t.skipped = min(2*t.skip+1, mostSkipped), 0
	if now-t.checked > quickCalls {
		t.skip = 0
	}
	t.checked = now
	if now < t.due {
		return
	}
	if t.IdleCores() == 0 {
		t.bell.ringAndWait()
		runtime.Gosched() // Those that the same poll found ready go first.
	}
	t.checked = time.Since(t.born)
	waited := t.checked - now
	// Goroutines that take Go's whole slices would otherwise leave this one next to nothing.
	t.due, t.waited = t.checked+min(max(slice, waited/4), longestSlice), t.waited+waited
}

// Waited returns how long the task has let others run since the last call.
func (t *Task) Waited() time.Duration {
	waited := t.waited
	t.waited = 0
	return waited
}

// IdleCores returns how many of the process's cores no goroutine has or wants. It takes about a microsecond.
func (t *Task) IdleCores() int {
	metrics.Read(t.samples)
	cores, running, runnable := t.samples[0].Value.Uint64(), t.samples[1].Value.Uint64(), t.samples[2].Value.Uint64()
	return int(cores - min(running+runnable, cores))
}
