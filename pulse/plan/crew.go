package plan

import (
	"sync/atomic"
	"time"
)

const (
	// patience is how long a core spins for the next task, or for the end of one, before it sleeps.
	patience = 100 * time.Microsecond
	// lifetime is how long a helper sleeps before it ends. So nothing needs closing.
	lifetime = time.Second

	// A helper that holds a task up for longestStall, or stays away for longestAbsence, has no core. The worker then
	// goes on alone for a while, which doubles for as long as the cores stay busy.
	longestStall, longestAbsence = time.Millisecond, 4 * time.Millisecond
	shortestRest, longestRest    = 8 * time.Millisecond, 2 * time.Second
	// A spell of help paid off if it lasted so many times as long as the stall that ended it.
	payback = 8
)

// A task is work whose parts are independent. Each runs on the worker that it is given.
type task interface {
	runPart(w *Worker, part, parts int)
}

// A crew is the goroutines that help one worker. The worker offers each part of a task, and itself takes all that nobody
// else has taken, so it never waits for a helper to start.
type crew struct {
	helpers []*helper
	epoch   time.Time

	// These are written only while no part is offered or running.
	task  task
	parts int

	// Helpers spin on this cache line, and the worker on the next.
	_       [64]byte
	offered atomic.Int32 // parts 1 to offered are free
	wanted  atomic.Int32 // so many helpers, from the first
	_       [64]byte
	running atomic.Int32 // parts that are not done
	asleep  atomic.Bool  // the worker waits for done
	_       [64]byte
	done    chan struct{}
	failure atomic.Pointer[any] // what a part has panicked with

	// Only the worker uses these. Its times count from the epoch.
	restUntil, rest time.Duration
	helped, absent  time.Duration // in tasks since the last rest, and since a helper last took a part
}

type helper struct {
	crew   *crew
	index  int32
	worker *Worker
	state  atomic.Int32
	wake   chan struct{}
	timer  *time.Timer
	start  func() // made once, so that a go statement allocates nothing
}

// The states of a helper.
const (
	gone int32 = iota
	sleeping
	awake
)

func newCrew() *crew {
	return &crew{epoch: time.Now(), done: make(chan struct{}, 1), rest: shortestRest}
}

// hire adds a helper, which runs its parts on w.
func (c *crew) hire(w *Worker) {
	h := &helper{crew: c, index: int32(len(c.helpers)), worker: w, wake: make(chan struct{}, 1), timer: time.NewTimer(lifetime)}
	h.timer.Stop()
	h.start, c.helpers = h.serve, append(c.helpers, h)
}

func (c *crew) now() time.Duration { return time.Since(c.epoch) }

func (c *crew) rests() bool { return c.now() < c.restUntil }

// do runs a task in so many parts, of which w takes the first, and returns when all are done.
func (c *crew) do(w *Worker, t task, parts int) {
	start := c.now()
	c.task, c.parts = t, parts
	c.running.Store(int32(parts))
	c.offered.Store(int32(parts - 1))
	for _, h := range c.helpers[:c.wanted.Load()] {
		h.rouse()
	}
	own := 0
	for part, found := 0, true; found; part, found = c.take() {
		c.run(w, part)
		own++
	}
	worked := c.now()
	c.await(worked)
	c.judge(worked-start, c.now()-worked, own == parts)
	if failure := c.failure.Load(); failure != nil {
		c.failure.Store(nil)
		panic(*failure)
	}
}

func (c *crew) take() (part int, found bool) {
	for free := c.offered.Load(); free > 0; free = c.offered.Load() {
		if c.offered.CompareAndSwap(free, free-1) {
			return int(free), true
		}
	}
	return 0, false
}

// run leaves a panic to the worker, whose callers may recover from it.
func (c *crew) run(w *Worker, part int) {
	defer func() {
		if value := recover(); value != nil {
			c.failure.Store(new(value))
		}
		if c.running.Add(-1) == 0 && c.asleep.Load() {
			select {
			case c.done <- struct{}{}:
			default:
			}
		}
	}()
	c.task.runPart(w, part, c.parts)
}

// await spins at first. Later it gives up its core, which the helper that it waits for may need.
func (c *crew) await(since time.Duration) {
	for c.running.Load() > 0 {
		if c.now()-since > patience {
			c.asleep.Store(true)
			for c.running.Load() > 0 {
				<-c.done
			}
			c.asleep.Store(false)
		}
	}
}

// judge starts a rest if a task has shown that the cores are busy.
func (c *crew) judge(worked, waited time.Duration, alone bool) {
	if alone {
		c.absent += worked
	} else {
		c.absent, c.helped = 0, c.helped+worked
	}
	if waited <= max(longestStall, worked) && c.absent <= longestAbsence {
		return
	}
	if c.helped > payback*max(waited, longestStall) {
		c.rest = shortestRest
	} else {
		c.rest = min(max(2*c.rest, payback*waited), longestRest)
	}
	c.restUntil, c.helped, c.absent = c.now()+c.rest, 0, 0
}

func (h *helper) rouse() {
	if h.state.Load() == awake {
		return
	}
	if h.state.Swap(awake) == gone {
		go h.start()
	} else {
		h.wake <- struct{}{}
	}
}

func (h *helper) serve() {
	for {
		h.work()
		h.timer.Reset(lifetime)
		h.state.Store(sleeping)
		select {
		case <-h.wake:
			continue
		case <-h.timer.C:
		}
		if h.state.CompareAndSwap(sleeping, gone) {
			return
		}
		<-h.wake
	}
}

// work takes parts for as long as they keep coming.
func (h *helper) work() {
	c := h.crew
	for last := c.now(); c.now()-last < patience && h.index < c.wanted.Load(); {
		if part, found := c.take(); found {
			c.run(h.worker, part)
			last = c.now()
		}
	}
}
