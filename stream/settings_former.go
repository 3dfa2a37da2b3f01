package stream

import (
	"math"
	"slices"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/convert"
	"github.com/pulsed/pulsed/stream/tuning"
)

// A reading is judged by the settings under which it came. So when those change, the earlier ones stay in force
// for readings that wait for a late one or for another input, and for the rows that hold the last reading until
// the next. A row of several inputs goes by the reading that came first.

// maxFormer bounds the changes that wait in one stream. Past it, the latest of them last longer.
const maxFormer = 32

// formerSettings is saved as it stands, so its fields' names are part of the snapshot format.
type formerSettings struct {
	// Values holds every setting, and is never changed.
	Values pulse.Settings
	// Divides says, for each input, where they end.
	Divides []convert.Divide
}

// holdsReadings reports whether input that the session has taken may have yet to be judged.
func (s *session) holdsReadings() bool {
	return s.anyInlet(func(in *inlet) bool { return in.timed() || len(in.Held) > 0 })
}

// layered returns all settings, whether or not they suit each other.
func (s *session) layered(common, row pulse.Settings) pulse.Settings {
	return tuning.Overlay(s.setup.model.Settings(), common, row, s.Settings.Values)
}

// keepFormer comes before the session's tuning changes.
func (s *session) keepFormer() {
	if t := &s.tuned; t.shared != nil && s.holdsReadings() {
		_, values, _ := t.shared.combine(s.setup.model, t.row, s.Settings.Values)
		s.addFormer(tuning.Overlay(s.setup.model.Settings(), values))
	}
}

func (s *session) addFormer(values pulse.Settings) {
	divides := make([]convert.Divide, len(s.inlets))
	for i := range s.inlets {
		divides[i] = s.inlets[i].converter.Divide(s.inlets[i].Row)
	}
	switch last := len(s.Former) - 1; {
	case last >= 0 && slices.Equal(divides, s.Former[last].Divides): // No reading came under them.
	case last+1 == maxFormer:
		s.Former[last].Divides = divides
	default:
		s.Former = append(s.Former, formerSettings{values, divides})
	}
}

// tuneEngine follows a change of the session's tuning, or of its former settings.
func (s *session) tuneEngine() {
	inForce := s.tuned.tuning
	if len(s.Former) > 0 {
		if earlier, err := s.setup.model.Tune(s.Former[0].Values); err == nil { // Restored ones may clash.
			inForce = earlier
		}
	}
	_ = s.engine.Tune(inForce) // The tuning is of this model.
}

// formerEnd returns the unit at which the oldest former settings end. That of a single input is now or not yet.
func (s *session) formerEnd() (unit int64) {
	for i, divide := range s.Former[0].Divides {
		if !divide.Found && s.inlets[i].timed() {
			return math.MaxInt64
		}
		if len(s.inlets) > 1 {
			unit = max(unit, ceilDiv(divide.Row, s.setup.inputs[i].unit))
		}
	}
	return unit
}

// passFormer drops the former settings that have ended, once the rows that are staged under them have run.
func (r *runner) passFormer(s *session) {
	for len(s.Former) > 0 && s.formerEnd() <= s.Unit {
		r.run()
		s.Former = s.Former[min(1, len(s.Former)):] // Running may have ended the stream.
		s.tuneEngine()
	}
}

// saveFormer returns a copy that later input does not change.
func (s *session) saveFormer() []formerSettings {
	saved := slices.Clone(s.Former)
	for i := range saved {
		saved[i].Divides = slices.Clone(saved[i].Divides)
	}
	return saved
}

// resumeFormer notes the settings under which a session was saved, since they may have been edited meanwhile.
func (s *session) resumeFormer(common, row pulse.Settings) {
	s.Former = slices.DeleteFunc(s.Former, func(former formerSettings) bool { return len(former.Divides) != len(s.inlets) })
	if len(common) > 0 && s.holdsReadings() {
		s.tuned.saved = s.layered(common, row)
	}
}
