package ops_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/ops"
	"github.com/pulsed/pulsed/pulse"
)

// A trial holds one graph to the engine's promises.
type trial struct {
	// plain computes what graph does, and is only ever evaluated.
	graph, plain *pulse.Graph
	// startUp is the length before which promptness is not checked.
	startUp int

	*rand.Rand
	model *pulse.Model
}

// run returns the first promise that the graph breaks.
func (c *trial) run(seed uint64) (err error) {
	defer fault.Recover(&err)
	c.Rand = rand.New(rand.NewPCG(seed, 2))
	c.model, err = ops.Compile(c.graph)
	if err != nil {
		return fmt.Errorf("refused: %w", err)
	}
	shortest := c.nextLength(1)
	ordinary := c.nextLength(shortest + c.IntN(12) + c.model.Hop()*c.IntN(3) + int(c.lookahead()))
	for _, t := range []int{0, 1 + c.IntN(shortest), shortest, shortest + 1 + c.IntN(4), ordinary} {
		if err := c.exact(t); err != nil {
			return fmt.Errorf("exact: at length %d: %w", t, err)
		}
	}
	lengths := []int{ordinary, shortest, c.nextLength(ordinary + 1 + c.IntN(40))}
	if hop := c.model.Hop(); c.IntN(8) == 0 && hop <= 12 {
		lengths[2] = c.nextLength(600*hop + c.IntN(600)) // more than a round holds
	}
	if err := c.repeatable(lengths); err != nil {
		return fmt.Errorf("repeatable: %w", err)
	}
	if err := c.prompt(c.nextLength(shortest + c.startUp + c.IntN(ordinary))); err != nil {
		return fmt.Errorf("prompt: %w", err)
	}
	return c.bounded(ordinary)
}

func (c *trial) nextLength(t int) int {
	for limit := t + 5000; !takesLength(c.graph, int64(t)); t++ {
		if t == limit {
			panic("the graph takes no length")
		}
	}
	return t
}

// lookahead only guides the choice of lengths.
func (c *trial) lookahead() (inputRows int64) {
	for _, p := range c.model.Outputs() {
		inputRows = max(inputRows, p.Lookahead*p.Per/max(p.Rows, 1))
	}
	return min(inputRows, 40)
}

func (c *trial) signal(t int) streamtest.Tensors {
	inputs := streamtest.Tensors{}
	for _, source := range c.graph.Sources() {
		shape := make([]int, len(source.Shape))
		for i, d := range source.Shape {
			shape[i] = int(d.At(int64(t)))
		}
		x := pulse.NewTensor(source.Type, shape...)
		for i := range x.Floats {
			x.Floats[i] = float32(c.NormFloat64())
		}
		for i := range x.Ints {
			x.Ints[i] = int64(c.Int32()) - 1<<30
			if source.Type == pulse.Bool {
				x.Ints[i] &= 1
			}
		}
		inputs[source.Name] = x
	}
	return inputs
}

func (c *trial) exact(t int) error {
	inputs := c.signal(t)
	want, refusal := c.graph.Eval(inputs)
	got, err := streamtest.Run(c.model, inputs, 1+c.IntN(5))
	if refusal != nil || err != nil {
		if errors.Is(refusal, fault.InputLength) && errors.Is(err, fault.InputLength) {
			return nil
		}
		return fmt.Errorf("whole gives %w, and streamed %w", refusal, err)
	}
	if err := streamtest.Close(want, got); err != nil || c.plain == c.graph {
		return err
	}
	want, err = c.plain.Eval(inputs)
	if err != nil {
		return fmt.Errorf("the plain graph: %w", err)
	}
	return streamtest.Close(want, got)
}

// repeatable runs streams of several lengths in one write each, and then again together: cut at
// random, in batches, moved by snapshots, and on streams that were used before.
func (c *trial) repeatable(lengths []int) error {
	var wants []streamtest.Tensors
	var recorders []*streamtest.Recorder
	for _, t := range lengths {
		inputs := c.signal(t)
		want, err := streamtest.Run(c.model, inputs, math.MaxInt32)
		if err != nil {
			return err
		}
		r := streamtest.Open(c.model, inputs)
		if c.IntN(2) == 0 {
			if _, err := r.Finish(7); err != nil {
				return err
			}
			r.Rewind()
		}
		wants, recorders = append(wants, want), append(recorders, r)
	}
	batch := c.model.NewBatch()
	for slices.ContainsFunc(recorders, func(r *streamtest.Recorder) bool { return r.Left() > 0 }) {
		alike := c.IntN(5)
		for range 4 {
			r := recorders[c.IntN(len(recorders))]
			if err := r.Feed([]int{1, alike, alike, alike, c.IntN(r.Left() + 1)}[c.IntN(5)], batch); err != nil {
				return err
			}
		}
		batch.Run()
		if err := moveBySnapshot(recorders[c.IntN(len(recorders))]); err != nil {
			return err
		}
	}
	for i, r := range recorders {
		got, err := r.Finish(1)
		if err == nil {
			err = streamtest.Identical(wants[i], got)
		}
		if err != nil {
			return fmt.Errorf("at length %d: %w", lengths[i], err)
		}
	}
	return nil
}

func moveBySnapshot(r *streamtest.Recorder) error {
	snapshot, err := r.Snapshot(nil)
	if err != nil {
		return err
	}
	r.Reopen()
	return r.Restore(snapshot)
}

// bounded counts the allocations of a stream's whole life, once it has lived one.
func (c *trial) bounded(t int) (err error) {
	s, ports := c.model.Open(func(pulse.Output) {}), c.model.Inputs()
	var units []*pulse.Tensor
	for i, source := range c.graph.Sources() {
		units = append(units, pulse.NewTensor(source.Type, int(source.Shape[source.TimeAxis()].At(1)), ports[i].Width()))
	}
	allocations := testing.AllocsPerRun(2, func() {
		s.Reset()
		for range t {
			for i, unit := range units {
				if unit.Type == pulse.Float32 {
					err = errors.Join(err, s.WriteInput(i, unit.Floats))
				} else {
					err = errors.Join(err, s.WriteInts(i, unit.Ints))
				}
			}
		}
		err = errors.Join(err, s.Flush())
	})
	if err == nil && allocations > 0 {
		return fmt.Errorf("bounded: %v allocations in %d pulses", allocations, t)
	}
	return err
}
