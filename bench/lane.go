package bench

import (
	"cmp"
	"context"
	"time"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/plan"
)

// An engine runs a fixed set of streams.
type engine interface {
	// add hands rows to a stream, and run completes all that was added.
	add(stream, input int, words []float32) error
	run() error
}

// A lane plays a tape to the streams of one goroutine, each from a place of its own.
type lane struct {
	engine    engine
	outputs   *consumer
	tape      *tape
	places    []int
	pulseRows int

	_ [64]byte // Lanes must not share a cache line.
}

// spread starts the lane's streams evenly along the tape, as streams first and on of total.
func (l *lane) spread(first, count, total int) {
	units := int64(l.tape.length / l.tape.unit)
	l.places = make([]int, count, count+16)
	for i := range l.places {
		l.places[i] = int(units*int64(first+i)/int64(total)) * l.tape.unit
	}
}

// play gives every stream so many pulses, one at a time.
func (l *lane) play(pulses int) error {
	for range pulses {
		for stream, from := range l.places {
			to := from + l.pulseRows
			for input := range l.tape.tracks {
				if err := l.engine.add(stream, input, l.tape.tracks[input].cut(from, to)); err != nil {
					return err
				}
			}
			if to >= l.tape.length {
				to %= l.tape.length
			}
			l.places[stream] = to
		}
		if err := l.engine.run(); err != nil {
			return err
		}
	}
	return nil
}

// warm plays until every output has begun, since pulses before then skip work, and until the
// caches have settled. It returns the time of one pulse of all the lane's streams.
func (l *lane) warm(ctx context.Context, model *pulse.Model) (time.Duration, error) {
	const settling, longestStartUp = 20 * time.Millisecond, 1 << 26
	var fed int64
	for _, port := range model.Outputs() {
		for port.Ready(fed) == 0 && port.Ready(longestStartUp) > 0 {
			if err := cmp.Or(ctx.Err(), l.play(1)); err != nil {
				return 0, err
			}
			fed += int64(l.pulseRows)
		}
	}
	start, pulses := time.Now(), 0
	for pulses < 2 || time.Since(start) < settling {
		more := pulses/8 + 1
		if err := cmp.Or(ctx.Err(), l.play(more)); err != nil {
			return 0, err
		}
		pulses += more
	}
	return time.Since(start) / time.Duration(pulses), nil
}

// A consumer copies each output away, which is the least that a real receiver does.
type consumer struct {
	words []float32
	rows  int64

	_ [64]byte
}

func (c *consumer) receive(out pulse.Output) {
	if out.Ints != nil {
		out.Floats = plan.Words(out.Ints)
	}
	c.Emit(out.Port, out.Step, out.Rows, out.Floats)
}

// Emit implements plan.Sink.
func (c *consumer) Emit(_ int, _ int64, rows int, words []float32) {
	c.words = append(c.words[:0], words...)
	c.rows += int64(rows)
}

// library runs streams as a program would: one by Write, and several in a Batch. A batch takes no
// integers, so those are written to each stream.
type library struct {
	streams []*pulse.Stream
	batch   *pulse.Batch
	ports   []pulse.Port
}

func newLibrary(model *pulse.Model, streams, cores int, outputs *consumer) *library {
	e := &library{ports: model.Inputs()}
	for range streams {
		s := model.Open(outputs.receive)
		s.SetCores(cores)
		e.streams = append(e.streams, s)
	}
	if streams > 1 {
		e.batch = model.NewBatch()
	}
	return e
}

func (e *library) add(stream, input int, words []float32) error {
	switch s := e.streams[stream]; {
	case e.ports[input].Type != pulse.Float32:
		return s.WriteInts(input, plan.Ints(words))
	case e.batch == nil:
		return s.WriteInput(input, words)
	default:
		return e.batch.Add(s, input, words)
	}
}

func (e *library) run() error {
	if e.batch == nil {
		return nil
	}
	e.batch.Run()
	for _, s := range e.streams {
		if err := s.Err(); err != nil {
			return err
		}
	}
	return nil
}
