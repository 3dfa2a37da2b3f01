package pipeline

import (
	"fmt"
	"slices"

	"github.com/pulsed/pulsed/ops/tensor"
	"github.com/pulsed/pulsed/pulse"
)

// A series is the signal on a wire between stages. Time is its first axis, and its rows have no axis of size 1.
type series struct {
	*pulse.Wire
	// port is the name of a model's output, which may have an alias too.
	port, alias string
	audio       bool
	// channels names the values of a row, if that is known.
	channels []string
	// classes is set for the label or the scores of a classifier.
	classes *Classes
	// spectrum is set from an STFT on, while the rows hold its bins.
	spectrum *spectrum
}

// onWire returns a series that is like s, on another wire.
func (s series) onWire(w *pulse.Wire) series { return series{Wire: w, audio: s.audio} }

// chain applies an op that leaves sound as sound.
func (s series) chain(op pulse.Op, more ...*pulse.Wire) series { return s.onWire(s.Then(op, more...)) }

// then applies an op, after which the rows are no longer sound.
func (s series) then(op pulse.Op, more ...*pulse.Wire) series {
	return series{Wire: s.Then(op, more...)}
}

func (s series) row() []int {
	sizes, _ := pulse.Fact{Shape: s.Shape[1:]}.Static()
	return sizes
}

func (s series) width() int { return product(s.row()) }

// shaped returns the signal's wire with rows of another shape, and of as many values.
func (s series) shaped(row ...int) *pulse.Wire {
	if slices.Equal(row, s.row()) {
		return s.Wire
	}
	return s.Then(tensor.Reshape(withRow(s.Shape[0], row)...))
}

func (s series) String() string {
	switch {
	case s.Type == pulse.Events:
		return "events"
	case s.TimeAxis() != 0:
		return "a value with no time axis"
	}
	return rowText(s.row())
}

func rowText(row []int) string {
	if product(row) == 1 {
		return "rows of one value"
	}
	return fmt.Sprintf("rows of %v", row)
}

// tidy moves time to the front, and drops the axes of size 1.
func (s series) tidy() series {
	if axis := s.TimeAxis(); axis >= 0 && s.Type != pulse.Events {
		if axis > 0 {
			s.Wire = s.Then(tensor.MoveAxis(axis, 0))
		}
		if s.Graph().Err() == nil && (pulse.Fact{Shape: s.Shape[1:]}).TimeAxis() < 0 {
			s.Wire = s.shaped(withoutOnes(s.row())...)
		}
	}
	return s
}

// upstream returns one of the stage's inputs in a graph of all that it is computed from.
func (s *stage) upstream(input int) *pulse.Wire {
	graph, _ := s.loader.assemble(s.reads[input:][:1], []string{s.from[input].Text})
	return graph.Outputs()[0].Wire
}

func withRow(length pulse.Dim, row []int) []pulse.Dim {
	return append([]pulse.Dim{length}, pulse.Sizes(row...)...)
}

func withoutOnes(sizes []int) []int {
	return slices.DeleteFunc(slices.Clone(sizes), func(size int) bool { return size == 1 })
}

// product saturates, so that a huge shape cannot pass for a small one.
func product(sizes []int) int {
	total := int64(1)
	for _, size := range sizes {
		total = min(total*int64(size), 1<<31-1)
	}
	return int(total)
}
