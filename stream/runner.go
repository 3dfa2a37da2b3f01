package stream

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"math"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/convert"
	"github.com/pulsed/pulsed/stream/signal"
)

const (
	// batchStreams is past the size at which a batch stops getting cheaper per stream.
	batchStreams = 64
	// keptElements bounds each buffer that is kept for reuse.
	keptElements = 1 << 16
)

// The kinds of event that open and close a segment, and an utterance.
const (
	segmentStart, segmentEnd     = "start", "end"
	captionPartial, captionFinal = "partial", "final"
)

// urgentKinds are the events that a restart from an older checkpoint would repeat, or leave open.
var urgentKinds = []string{segmentStart, segmentEnd, captionFinal, "phrase"}

var errUnsoundScore = fault.New(fault.BadResult, "the scores behind the events have turned NaN or infinite; check the input for values that are out of range")

// A runner applies messages to sessions, on one goroutine, and runs their rows as batches. Results
// leave in the order of the messages that caused them, since every status first runs the batch.
type runner struct {
	*setup
	emit  func(cause uint64, result Result)
	cause uint64 // names the message at hand
	pause func() // if set, is called between the model's steps
	// crowded is set if streams wait for other workers.
	crowded bool

	batch  *pulse.Batch
	turns  []*turn
	staged int // how many turns are in use
	frames []float32
	ints   []int64
	// silence stands in for an absent input.
	silence []float32

	json    jsonReader
	placing placing
	stamp   []byte // a Pulse-Time
}

// A turn is one session's part in a batch.
type turn struct {
	session *session
	cause   uint64
	rows    [][]float32 // per input
	outputs []collected // per output
	capped  int64       // the engine's count before the turn
	err     error
}

// collected is what one output gave in one turn, however the engine cut it.
type collected struct {
	step   int64
	rows   int
	data   []byte    // the rows as f32le, or else
	values []float32 // the rows that go to an encoder
	events []pulse.Output
	cut    bool // a row could not be sent, so neither can those after it
}

func (s *setup) newRunner(emit func(uint64, Result)) *runner {
	return &runner{setup: s, emit: emit, batch: s.model.NewBatch()}
}

func (r *runner) stage(s *session) *turn {
	if s.turn != nil {
		return s.turn
	}
	s.tune()
	pulse.SetPause(s.engine, r.pause)
	if r.staged == len(r.turns) {
		r.turns = append(r.turns, &turn{rows: make([][]float32, len(r.inputs)), outputs: make([]collected, len(r.outputs))})
	}
	s.turn = r.turns[r.staged]
	s.turn.session, s.turn.cause, s.turn.capped = s, r.cause, s.engine.Capped()
	r.staged++
	return s.turn
}

// run computes and publishes all that is staged.
func (r *runner) run() {
	turns, rows := r.turns[:r.staged], 0
	if len(turns) == 0 {
		return
	}
	r.staged, r.frames = 0, recycle(r.frames)
	for _, t := range turns {
		rows += len(t.rows[0]) / r.inputs[0].width
		for i := 0; i < len(t.rows) && t.err == nil; i++ {
			err := r.add(t.session.engine, i, t.rows[i]) // It may run rows, and so set t.err.
			t.err = cmp.Or(t.err, err)
		}
	}
	r.runBatch(turns)
	cause := r.cause
	for _, t := range turns {
		s, err := t.session, t.failure()
		r.cause = t.cause
		r.publish(t)
		if err != nil {
			r.fail(s, err)
		}
	}
	r.cause = cause
	if r.Hooks.Batch != nil {
		r.Hooks.Batch(len(turns), rows)
	}
}

func (r *runner) add(engine *pulse.Stream, input int, rows []float32) error {
	if !r.inputs[input].ints {
		return r.batch.Add(engine, input, rows)
	}
	r.ints = recycle(r.ints)
	for _, value := range rows {
		r.ints = append(r.ints, int64(value))
	}
	return engine.WriteInts(input, r.ints)
}

// flush publishes what a session's engine still owes. Nothing may be staged.
func (r *runner) flush(s *session) error {
	t := r.stage(s)
	err := s.engine.Flush()
	err = cmp.Or(err, t.failure())
	r.staged = 0
	r.publish(t)
	r.drainOutlets(s)
	return err
}

func (t *turn) collect(out pulse.Output) {
	c := &t.outputs[out.Port]
	if out.Event.Kind != "" {
		c.events = append(c.events, out)
		return
	}
	if c.cut {
		return
	}
	if c.rows == 0 {
		c.step = out.Step
	}
	if err := t.session.cutAtBadRow(&out); err != nil {
		c.cut, t.err = true, cmp.Or(t.err, err)
	}
	c.rows += out.Rows
	if t.session.encoder(out.Port) != nil {
		c.values = append(c.values, out.Floats...)
		for _, value := range out.Ints {
			c.values = append(c.values, float32(value))
		}
		return
	}
	c.data = signal.AppendF32LE(c.data, out.Floats)
	for _, value := range out.Ints {
		c.data = binary.LittleEndian.AppendUint32(c.data, math.Float32bits(float32(value)))
	}
}

// cutAtBadRow leaves only the rows before the first that is no sound result, and says what is wrong with that.
func (s *session) cutAtBadRow(out *pulse.Output) (err error) {
	name, good, doubtful := s.setup.outputs[out.Port].name, 0, out.Floats
	if convert.SurelyWithin(out.Floats, math.MaxFloat32) {
		doubtful = nil
	}
	for i, value := range doubtful {
		// Without a vast sample, -Inf is the logarithm of 0, and spoils nothing.
		if convert.NonFinite(value) && (s.Vast || !math.IsInf(float64(value), -1)) {
			good, err = i, fault.New(fault.BadResult, "output %q has turned %v; check the input for values that are out of range", name, value)
			break
		}
	}
	for i, value := range out.Ints {
		if int64(float32(value)) != value {
			good, err = i, fault.New(fault.BadResult, "output %q is the integer %d, which f32le would round", name, value)
			break
		}
	}
	if err != nil {
		width := (len(out.Floats) + len(out.Ints)) / out.Rows
		out.Rows = good / width
		out.Floats, out.Ints = out.Floats[:min(len(out.Floats), out.Rows*width)], out.Ints[:min(len(out.Ints), out.Rows*width)]
	}
	return err
}

// failure returns what has gone wrong with the turn's stream, once it has run.
func (t *turn) failure() error {
	err := cmp.Or(t.session.engine.Err(), t.err)
	if err == nil && t.session.engine.Unsound() {
		return errUnsoundScore
	}
	return err
}

// publish sends a turn's outputs, port by port, and frees the turn.
func (r *runner) publish(t *turn) {
	s := t.session
	for i := range t.outputs {
		c, port := &t.outputs[i], &r.outputs[i]
		if len(c.values) > 0 {
			s.encoder(i).Write(c.values, func(rows convert.Packet) { r.emitRows(s, i, rows) })
		} else if c.rows > 0 {
			r.emitRows(s, i, convert.Packet{Step: c.step, Rows: c.rows, Data: c.data})
		}
		s.Accepted.Used = s.Accepted.Used || c.rows > 0
		for _, out := range c.events {
			r.emitEvent(s, port.name, out.Step, s.timed(out.Event))
		}
		*c = collected{data: recycle(c.data), values: recycle(c.values), events: recycle(c.events)}
	}
	if matches := s.engine.Capped() - t.capped; matches > 0 {
		r.emitStatus(s, Status{Event: Capped, Matches: matches, Reason: "some phrases are left out, since they are past the cap; raise max_matches"})
	}
	for i := range t.rows {
		t.rows[i] = recycle(t.rows[i])
	}
	t.session.turn, t.session, t.err = nil, nil, nil
}

func (r *runner) emitEvent(s *session, output string, step int64, event pulse.Event) {
	r.emitCounted(s, Result{Stream: s.ID, Output: output, Step: step, Clock: s.Clock, Data: eventJSON(event)})
	s.urgent = s.urgent || slices.Contains(urgentKinds, event.Kind)
}

func (r *runner) emitStatus(s *session, status Status) {
	if status.At.IsZero() {
		status.At = s.reached()
	}
	r.emitCounted(s, r.report(s.ID, status))
	if status.last() {
		s.Total, s.urgent = 0, true
	}
}

func (r *runner) emitCounted(s *session, result Result) {
	result.Total, result.HasTotal = s.Total, true
	s.Total++
	r.emit(r.cause, result)
}

func (s *setup) report(id string, status Status) Result {
	if s.Hooks.Status != nil {
		s.Hooks.Status(id, status)
	}
	return status.result(id)
}

func eventJSON(event pulse.Event) []byte {
	// JSON has no NaN and no infinity.
	event.Score = min(max(event.Score, -math.MaxFloat32), math.MaxFloat32)
	if math.IsNaN(float64(event.Score)) {
		event.Score = 0
	}
	data, _ := json.Marshal(event)
	return data
}

func recycle[T any](buffer []T) []T {
	if cap(buffer) > keptElements {
		return nil
	}
	return buffer[:0]
}
