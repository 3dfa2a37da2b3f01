package stream

import (
	"maps"
	"slices"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/tuning"
)

// Terms are all that can change under a Sequencer's open streams.
type Terms struct {
	// Settings are laid over the model's own.
	Settings pulse.Settings
	// Table holds the settings of single streams, by id, which lie over those. A stream whose row does not
	// suit them says so, and goes without it.
	Table  map[string]pulse.Settings `json:",omitempty"`
	Limits Limits
	// Inputs gives each input's NonFinite, FillGaps, length of SilentAfter, Columns and how its times are read. With none, those of the Config apply.
	Inputs []Input
	// Format and Accept are the forms of the input and the results of a new stream that states none.
	Format, Accept string
	// Hole is the most that the time between two entries of the log counts for, so that an outage of
	// the log is not taken for silence. Zero means all of it.
	Hole time.Duration
}

// Equal reports whether two terms say the same. A default limit equals its value, and Lag is not compared.
func (t Terms) Equal(other Terms) bool {
	significant := func(limits Limits) Limits {
		limits, _ = limits.Resolve() // One that is out of range compares as it stands.
		limits.Lag = 0
		return limits
	}
	return maps.Equal(t.Settings, other.Settings) && maps.EqualFunc(t.Table, other.Table, maps.Equal) &&
		significant(t.Limits) == significant(other.Limits) &&
		slices.Equal(t.Inputs, other.Inputs) && t.Hole == other.Hole && t.Format == other.Format && t.Accept == other.Accept
}

// checkedTerms leave nothing to a default that could differ between workers.
type checkedTerms struct {
	Terms
	tuning *pulse.Tuning
}

func (s *setup) checkTerms(terms Terms) (checked checkedTerms, err error) {
	if terms.Hole < 0 {
		return checked, fault.New(fault.BadOption, "the longest hole in the log is negative")
	}
	if len(terms.Inputs) > 0 && len(terms.Inputs) != len(s.inputs) {
		return checked, fault.New(fault.BadOption, "%d inputs are declared, and the model has %d", len(terms.Inputs), len(s.inputs))
	}
	checked.Terms = Terms{Settings: pulse.Settings{}, Table: tuning.Clone(terms.Table), Inputs: make([]Input, len(s.inputs)), Hole: terms.Hole, Format: terms.Format, Accept: terms.Accept}
	copy(checked.Inputs, s.Inputs)
	for i, input := range terms.Inputs {
		if input.FillGaps < 0 {
			return checked, fault.New(fault.BadOption, "input %q has a negative gap length", s.inputs[i].name)
		}
		own := &checked.Inputs[i]
		own.NonFinite, own.FillGaps, own.Columns = input.NonFinite, input.FillGaps, input.Columns
		own.Time, own.TimeUnit, own.TimeZone, own.DateOrder = input.Time, input.TimeUnit, input.TimeZone, input.DateOrder
		if input.SilentAfter > 0 && s.inputs[i].mayBeAbsent() {
			own.SilentAfter = input.SilentAfter
		}
	}
	maps.Copy(checked.Settings, s.model.Settings())
	maps.Copy(checked.Settings, terms.Settings)
	checked.Limits, err = terms.Limits.Resolve()
	if err != nil {
		return checked, err
	}
	checked.tuning, err = s.model.Tune(terms.Settings)
	return checked, err
}

// Terms returns the terms in force: those of the last Change, or else of the model and the Config.
func (q *Sequencer) Terms() Terms {
	terms := q.terms.Terms
	terms.Settings, terms.Table, terms.Inputs = maps.Clone(terms.Settings), tuning.Clone(terms.Table), slices.Clone(terms.Inputs)
	return terms
}

// Change takes an entry of the log that sets new terms for all streams, open ones too. Snapshots hold
// them from then on, so replay is exact whatever the Config says. If they are refused, it is only a Tick.
func (q *Sequencer) Change(place uint64, at time.Time, terms Terms) error {
	q.Tick(place, at)
	checked, err := q.runner.checkTerms(terms)
	if err != nil {
		return err
	}
	q.Run()
	q.termsLogged = true
	q.enforce(checked)
	q.endIdle()
	return nil
}

func (q *Sequencer) enforce(terms checkedTerms) {
	r := q.runner
	if maps.Equal(terms.Settings, q.terms.Settings) { // Then only the streams whose rows differ are tuned anew.
		terms.tuning = q.terms.tuning
	}
	q.terms = terms
	r.shared.Store(&sharedSettings{terms.Settings, terms.tuning, terms.Table})
	r.setLimits(terms.Limits)
	r.Format, r.Accept = terms.Format, terms.Accept
	changed := !slices.Equal(r.declared(), terms.Inputs)
	for i := range r.inputs {
		r.inputs[i].Input = terms.Inputs[i]
	}
	for _, element := range q.entries {
		s := element.Value.(*logged).session
		q.waits.list(element, s.due())
		if s.holdsReadings() { // Its former settings must not depend on when a snapshot is taken.
			s.tune()
		}
		for i := range s.inlets {
			if changed {
				s.inlets[i].retarget(&r.inputs[i])
			}
		}
	}
}
