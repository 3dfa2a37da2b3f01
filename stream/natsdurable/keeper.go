package natsdurable

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/internal/jslog"
)

const (
	inspectInterval = time.Second
	// crowdedInterval is the time between checkpoints, and between trims, while a log waits for checkpoints to make room.
	crowdedInterval = 250 * time.Millisecond
)

var (
	errLogFull     = fault.New(fault.StoreFull, "the input log is full of input that waits, and refuses more; add workers, or raise --max-store")
	errAccountFull = fault.New(fault.StoreFull, "the account's JetStream storage is full; raise its max_file, or free some")
)

// A keeper looks after the shared log. It logs the worker's terms and the time, trims what all
// partitions have done with, and notices when the log is full or gone. Every worker runs one.
type keeper struct {
	*Worker
	store *store
	// replaced is closed when the log is found to be gone.
	replaced chan struct{}
	// full stops the ticks. They would still fit, and make streams whose input is refused pass for idle.
	full atomic.Bool
	stop func()
}

func (w *Worker) startKeeper(s *store) *keeper {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	k := &keeper{Worker: w, store: s, replaced: make(chan struct{}), stop: func() { cancel(); running.Wait(); w.table.useStore(nil) }}
	w.table.useStore(s)
	w.health.set(storePart, nil)
	running.Go(func() { k.keepTime(ctx) })
	running.Go(func() { k.keepRoom(ctx) })
	running.Go(func() { k.spreadLeaders(ctx) })
	return k
}

// keepTime appends ticks, which let idle streams end, and show that the log takes input.
func (k *keeper) keepTime(ctx context.Context) {
	ticker := time.NewTicker(tickInterval(k.change.Terms.Limits))
	defer ticker.Stop()
	for announced := false; ; {
		var err error
		if !announced {
			err = k.announce(ctx)
			announced = err == nil
		}
		if announced && !k.full.Load() {
			err = cmp.Or(k.logTable(ctx), k.tick(ctx))
		}
		if ctx.Err() != nil {
			return
		}
		k.health.set(logPart, k.explain(err, "the input log takes nothing"))
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

// announce makes the worker's terms those of all. A worker that only opens the store again leaves later ones in force.
func (k *keeper) announce(ctx context.Context) error {
	latest, err := k.store.latestChange(ctx)
	if err != nil {
		return err
	}
	next := k.change
	if latest != nil && k.announced.Load() {
		next = *latest
	}
	if err := k.store.logChange(ctx, next); err != nil {
		return err
	}
	if latest == nil {
		k.table.logAgain()
	}
	if err := k.logTable(ctx); err != nil {
		return err
	}
	if latest != nil && (latest.Family != next.Family || !latest.Terms.Equal(next.Terms)) {
		k.config.Logger.Info("this worker's limits and settings differ from the last ones, and hold for all workers from here on")
	}
	k.announced.Store(true)
	return nil
}

func (k *keeper) tick(ctx context.Context) error {
	seen := k.store.seen.Load()
	sequence, err := k.store.shared.appendTick(ctx)
	if err != nil {
		return err
	}
	before := k.store.lastTick.Swap(sequence)
	k.due.Store(before)
	if sequence <= max(before, seen) {
		k.store.seen.Store(0)
		k.store.rewinds.Add(1)
	}
	return nil
}

func (k *keeper) keepRoom(ctx context.Context) {
	for {
		err := k.inspect(ctx)
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, jslog.ErrReplaced) {
			close(k.replaced)
			return
		}
		k.health.set(storePart, k.explain(err, "the durable store"))
		pause(ctx, inspectionWait(k.store.crowded.Load()))
	}
}

func inspectionWait(crowded bool) time.Duration {
	if crowded {
		return crowdedInterval
	}
	return inspectInterval
}

func pause(ctx context.Context, wait time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(wait):
	}
}

// inspect trims the log if need be, and returns an error if the store is full.
func (k *keeper) inspect(ctx context.Context) error {
	info, err := k.store.shared.info(ctx)
	if err != nil {
		return err
	}
	k.store.retention.Store(int64(info.Config.MaxAge))
	tier, err := allowance(ctx, k.store.js, info.Config.Replicas)
	if err != nil {
		return err
	}
	used, limit := int64(info.State.Bytes), info.Config.MaxBytes
	if limit <= 0 {
		limit = math.MaxInt64
	}
	accountFull, logFull := nearlyFull(tier.Store, tier.Limits.MaxStore), nearlyFull(info.State.Bytes, limit)
	k.full.Store(accountFull || logFull)
	k.store.accountFull.Store(accountFull)
	heldBack := false
	if before := surplus(info, accountFull); before > 0 {
		heldBack, err = k.store.trim(ctx, info.State.FirstSeq, before, used > limit/4*3 || accountFull)
	}
	k.store.crowded.Store(heldBack)
	switch {
	case accountFull:
		return errAccountFull
	case logFull:
		return errLogFull
	}
	return err
}
