package offline

import (
	"context"
	"iter"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
)

// A team runs several files on one goroutine. Each in turn reads on until it has a pulse, and then those run as one batch.
type team struct {
	run     *manyRun
	members []*member
	batches map[*pulse.Model]*pulse.Batch
	// err is what the latest batch panicked with.
	err error
}

// A member is one file's run, as a coroutine.
type member struct {
	team   *team
	result *result
	resume func() (struct{}, bool)
	yield  func(struct{}) bool
}

func (t *team) serve(ctx context.Context) {
	for first := range t.run.todo {
		t.run.working.Add(1)
		for t.admit(ctx, first); len(t.members) > 0; {
			t.fill(ctx)
			for _, m := range t.members {
				if _, goesOn := m.resume(); !goesOn {
					m.resume = nil
				}
			}
			t.members = slices.DeleteFunc(t.members, func(m *member) bool { return m.resume == nil })
			t.err = t.runBatches()
		}
		t.run.working.Add(-1)
	}
}

// fill takes as many of the waiting files as there is room for.
func (t *team) fill(ctx context.Context) {
	for len(t.members) < t.run.teamSize {
		select {
		case next, open := <-t.run.todo:
			if !open {
				return
			}
			t.admit(ctx, next)
		default:
			return
		}
	}
}

func (t *team) admit(ctx context.Context, r *result) {
	m := &member{team: t, result: r}
	// It is resumed until it ends, so it needs no stopping.
	m.resume, _ = iter.Pull(func(yield func(struct{}) bool) {
		m.yield = yield
		r.err = t.run.runFile(ctx, m)
		close(r.done)
	})
	t.members = append(t.members, m)
}

func (t *team) runBatches() (err error) {
	defer fault.Recover(&err)
	for _, batch := range t.batches {
		batch.Run()
	}
	if len(t.batches) > shelvedModels {
		clear(t.batches)
	}
	return nil
}

func (t *team) batchOf(model *pulse.Model) *pulse.Batch {
	if t.batches[model] == nil {
		t.batches[model] = model.NewBatch()
	}
	return t.batches[model]
}

// cores returns the team's share of the cores, which grows as the others run out of files.
func (t *team) cores() int { return t.run.cores / int(t.run.working.Load()) }

// await returns once the team's batches have run.
func (m *member) await() error {
	m.yield(struct{}{})
	return m.team.err
}
