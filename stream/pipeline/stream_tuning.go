package pipeline

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/convert"
)

// A retuning takes effect once every input has passed its divide.
type retuning struct {
	tuning  *pulse.Tuning
	divides []convert.Divide
}

// Tune is as for pulse.Stream, with a tuning of the pipeline's Model. It applies to what is written afterwards:
// readings that still wait are judged as they would have been, unless the stream is restored from a snapshot.
func (s *Stream) Tune(t *pulse.Tuning) error {
	s.run()
	if err := s.model.Tune(t); err != nil {
		return err
	}
	_ = s.model.Tune(s.tuning) // That only checked the new one.
	divides := make([]convert.Divide, len(s.inputs))
	for i, in := range s.inputs {
		divides[i] = in.converter.Divide(in.Row)
	}
	if last := len(s.retunings) - 1; last >= 0 && slices.Equal(divides, s.retunings[last].divides) {
		s.retunings = s.retunings[:last]
	}
	s.retunings = append(s.retunings, retuning{t, divides})
	s.retune()
	return nil
}

// retune applies the tunings that are due, and returns how many units may run before the next.
func (s *Stream) retune() (units int64) {
	for ; len(s.retunings) > 0; s.retunings = s.retunings[1:] {
		for i, divide := range s.retunings[0].divides {
			if !divide.Found {
				return math.MaxInt64
			}
			unit := s.inputs[i].unit
			units = max(units, (divide.Row+unit-1)/unit-s.unit)
		}
		if units > 0 {
			return units
		}
		s.tuning = s.retunings[0].tuning
		_ = s.model.Tune(s.tuning) // Tune has checked it.
	}
	return math.MaxInt64
}

// retuneNow is for a stream whose waiting readings are gone.
func (s *Stream) retuneNow() {
	if last := len(s.retunings) - 1; last >= 0 {
		s.tuning, s.retunings = s.retunings[last].tuning, nil
		_ = s.model.Tune(s.tuning) // Tune has checked it.
	}
}
