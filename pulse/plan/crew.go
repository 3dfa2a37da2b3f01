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

	// Help loses time while the cores are busy. Once it has lost mostLoss, beyond up to mostCredit that it gained before, the
	// worker goes on alone for restPerLoss times as long. That rest doubles for as long as help does not pay.
	mostLoss, mostCredit      = time.Millisecond, 8 * time.Millisecond
	restPerLoss               = 16
	shortestRest, longestRest = 8 * time.Millisecond, 2 * time.Second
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
	lasted  atomic.Int64 // how long the latest of the offered parts took
	_       [64]byte
	done    chan struct{}
	failure atomic.Pointer[any] // what a part has panicked with

	// Only the worker uses these. Its times count from the epoch.
	restUntil, rest time.Duration
	// gain is the time that help has saved since the last rest, and credit the same up to mostCredit.
	gain, credit time.Duration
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
	own := c.run(w, 0)
	for part, found := c.take(); found; part, found = c.take() {
		c.run(w, part)
	}
	c.await()
	// A part that lost its core took too long, so the shorter tells what the task would have taken alone.
	alone := time.Duration(parts) * min(own, time.Duration(c.lasted.Load()))
	c.judge(alone - (c.now() - start))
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
func (c *crew) run(w *Worker, part int) (lasted time.Duration) {
	start := c.now()
	defer func() {
		if value := recover(); value != nil {
			c.failure.Store(new(value))
		}
		lasted = c.now() - start
		if part > 0 {
			c.lasted.Store(int64(lasted))
		}
		if c.running.Add(-1) == 0 && c.asleep.Load() {
			select {
			case c.done <- struct{}{}:
			default:
			}
		}
	}()
	c.task.runPart(w, part, c.parts)
	return lasted
}

// await spins at first. Later it gives up its core, which the helper that it waits for may need.
func (c *crew) await() {
	for since := c.now(); c.running.Load() > 0; {
		if c.now()-since > patience {
			c.asleep.Store(true)
			for c.running.Load() > 0 {
				<-c.done
			}
			c.asleep.Store(false)
		}
	}
}

// judge takes the time that help has saved in a task, or lost, and may start a rest.
func (c *crew) judge(saved time.Duration) {
	c.gain, c.credit = c.gain+saved, min(c.credit+saved, mostCredit)
	if c.credit >= -mostLoss {
		return
	}
	if c.gain > 0 {
		c.rest = shortestRest
	} else {
		c.rest = min(max(2*c.rest, -restPerLoss*c.gain), longestRest)
	}
	c.restUntil, c.gain, c.credit = c.now()+c.rest, 0, 0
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
