// Package feed writes a signal to a stream in pulses of one size, and converts between the
// time-major rows of streams and the layout of whole tensors.
//
// It is an inner package: its names may change in any release.
package feed

import (
	"context"
	"slices"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
)

// Feeder cuts the inputs of one stream into pulses, and keeps them in step.
type Feeder struct {
	stream *pulse.Stream
	plan   *plan.Model
	// size is the pulse, which ShareRound last chose for so many sharers.
	size, sharers int
	inputs        []queue
	order         order
	// batch, if set, takes the pulses, and await returns once it has run.
	batch func() *pulse.Batch
	await func() error
}

// A queue holds the rows of one input that wait for a pulse.
type queue struct {
	port           pulse.Port
	width          int
	held           pulse.Tensor
	taken, written int64 // in elements of held, and in rows since the start
}

// New opens a stream whose pulses have size rows of the first input. Zero means the model's hop.
func New(model *pulse.Model, size int, receive func(pulse.Output)) *Feeder {
	if size == 0 {
		size = model.Hop()
	}
	f := &Feeder{plan: (*plan.Model)(model), size: size, order: order{receive: receive, ports: model.Outputs()}}
	f.stream = model.Open(f.order.take)
	for _, port := range model.Inputs() {
		f.inputs = append(f.inputs, queue{port: port, width: port.Width()})
	}
	return f
}

// ShareRound takes the pulse with which so many streams together fill one round of the model's plan. A larger
// one is no quicker.
func (f *Feeder) ShareRound(streams int) {
	if streams != f.sharers {
		hop, block := f.plan.Hop(), f.plan.Block()
		units := min(max(block/int64(streams)/hop, 1)*hop, block)
		f.size, f.sharers = int(f.plan.Inputs()[0].Ready.At(units)), streams
	}
}

// SetCores is as for pulse.Stream.
func (f *Feeder) SetCores(cores int) { f.stream.SetCores(cores) }

// Share adds each pulse to a batch, and then calls await, which must return once that has run.
func (f *Feeder) Share(batch func() *pulse.Batch, await func() error) {
	f.batch, f.await = batch, await
}

// Write takes more time-major rows of each input, and runs the pulses that they complete.
func (f *Feeder) Write(ctx context.Context, rows []*pulse.Tensor) error {
	for i, x := range rows {
		f.inputs[i].push(x)
	}
	for first := &f.inputs[0]; first.rows() >= int64(f.size); {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		reached := first.written + int64(f.size)
		for i := range f.inputs {
			q := &f.inputs[i]
			due := (reached*q.port.Rows + q.port.Per - 1) / q.port.Per
			if err := f.write(i, min(due-q.written, q.rows())); err != nil {
				return err
			}
		}
		if err := f.endPulse(); err != nil {
			return err
		}
	}
	return nil
}

// endPulse delivers the outputs of what was written.
func (f *Feeder) endPulse() error {
	if f.await != nil {
		if err := f.await(); err != nil {
			return err
		}
	}
	f.order.release(f.inputs[0].written)
	return f.stream.Err()
}

// Waiting reports whether any rows wait for a pulse.
func (f *Feeder) Waiting() bool {
	return slices.ContainsFunc(f.inputs, func(q queue) bool { return q.rows() > 0 })
}

// Tune is as for pulse.Stream.
func (f *Feeder) Tune(t *pulse.Tuning) error { return f.stream.Tune(t) }

// Drain writes the rows that wait, as a short pulse.
func (f *Feeder) Drain() error {
	if !f.Waiting() {
		return nil
	}
	for i := range f.inputs {
		if err := f.write(i, f.inputs[i].rows()); err != nil {
			return err
		}
	}
	return f.endPulse()
}

// Flush writes the last, short pulse, and ends the stream.
func (f *Feeder) Flush() error {
	if err := f.Drain(); err != nil {
		return err
	}
	return f.stream.Flush()
}

// Restart breaks off a stream that is drained, and starts it afresh at a time in seconds.
func (f *Feeder) Restart(seconds float64) error {
	f.stream.Interrupt()
	f.stream.Reset()
	f.order.reached = 0
	for i := range f.inputs {
		f.inputs[i].written = 0
	}
	return f.stream.StartAt(seconds)
}

// Capped is that of the stream.
func (f *Feeder) Capped() int64 { return f.stream.Capped() }

func (f *Feeder) write(input int, rows int64) (err error) {
	if rows == 0 {
		return nil
	}
	q := &f.inputs[input]
	from := q.taken
	q.taken, q.written = from+rows*int64(q.width), q.written+rows
	f.order.holding = true
	switch {
	case q.port.Type != pulse.Float32:
		err = f.stream.WriteInts(input, q.held.Ints[from:q.taken])
	case f.batch != nil:
		err = f.batch().Add(f.stream, input, q.held.Floats[from:q.taken])
	default:
		err = f.stream.WriteInput(input, q.held.Floats[from:q.taken])
	}
	if err != nil {
		_ = f.endPulse() // What came before the fault is still delivered.
	}
	return err
}

func (q *queue) rows() int64 {
	return (int64(len(q.held.Floats)+len(q.held.Ints)) - q.taken) / int64(q.width)
}

func (q *queue) push(x *pulse.Tensor) {
	if q.port.Type == pulse.Float32 {
		q.held.Floats = append(dropFirst(q.held.Floats, q.taken), x.Floats...)
	} else {
		q.held.Ints = append(dropFirst(q.held.Ints, q.taken), x.Ints...)
	}
	q.taken = 0
}

func dropFirst[T any](values []T, count int64) []T {
	if count == 0 {
		return values
	}
	return values[:copy(values, values[count:])]
}
