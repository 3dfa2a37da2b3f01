package plan

import "github.com/pulsed/pulsed/internal/fault"

// Loop describes a decision whose work depends on the data, such as a search. It is given the rows of
// all streams in a round at once, and runs its subplans on whichever of them still need that.
type Loop struct {
	Decision
	Subplans []*Subplan
	// Prepare returns one worker's function, given a call for each subplan.
	Prepare func(calls []*Call) LoopFunc
}

// LoopFunc fills every lane's output.
type LoopFunc func(lanes []Lane)

// Lane is one stream's rows of a loop in this round. Its Row is the first of them.
type Lane struct {
	Row
	Rows int
	// Input and Output hold the words of all the rows.
	Input, Output []float32
}

// Fail stops the lane's stream.
func (l *Lane) Fail(err error) {
	if l.stream.err == nil {
		l.stream.err = fault.Wrap(err, fault.BadValue, "node %q, at step %d", l.step.node, l.Index)
	}
}

// Loop is Decide for a loop, which has one input and one result.
func (b *Builder) Loop(l Loop, name string, in View, result Result, state [][]byte) (View, int) {
	views, index := b.Decide(l.Decision, name, []View{viewOf(b.packed(in), in.Len(), in.Size)}, []Result{result}, state, nil)
	s := b.steps[len(b.steps)-1]
	s.action.(*opaque).loop = &l
	for _, p := range l.Subplans {
		for _, inner := range (*Model)(p).Steps() {
			s.work, s.weights = s.work+inner.Work, s.weights+inner.WeightBytes
		}
	}
	return views[0], index
}

// prepareLoop returns a function that takes all rows of the round, whichever it is given.
func (o *opaque) prepareLoop(w *Worker) RowFunc {
	var calls []*Call
	for _, p := range o.loop.Subplans {
		calls = append(calls, p.newCall())
	}
	run, room := o.loop.Prepare(calls), make([]Lane, 0, cap(w.round))
	return func(Row) error {
		lanes := o.appendLanes(room, w)
		defer func() {
			if value := recover(); value != nil {
				abandon(lanes, fault.FromPanic(value))
			}
			clear(lanes) // An idle worker keeps no stream alive.
		}()
		for _, call := range calls {
			call.stream.pause = w.pause
		}
		run(lanes)
		return nil
	}
}

func (o *opaque) appendLanes(lanes []Lane, w *Worker) []Lane {
	in, out := o.in[0], operand{o.out[0], 0}
	for place, rows := range w.ticks[o.clock.id].shares[:len(w.round)] {
		if first := (span{rows.offset, 1, 1}); rows.count > 0 {
			lanes = append(lanes, Lane{
				Row: Row{Index: rows.first, worker: w, step: o, stream: w.round[place].stream, place: first}, Rows: rows.count,
				Input: w.rows(in, first).Data[:rows.count*in.words], Output: w.rows(out, first).Data[:rows.count*out.words],
			})
		}
	}
	return lanes
}

func abandon(lanes []Lane, err error) {
	for i := range lanes {
		clear(lanes[i].Output)
		lanes[i].Fail(err)
	}
}
