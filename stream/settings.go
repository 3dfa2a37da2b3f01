package stream

import (
	"cmp"
	"maps"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/tuning"
)

// A stream's settings are layers: the model's own, those of all streams, its row of the table, and those
// from its headers. Its tuning follows from these alone, and is brought up to date whenever it is needed.

// sharedSettings are the layers that a stream does not own. They never change, but are replaced whole.
type sharedSettings struct {
	common pulse.Settings
	tuning *pulse.Tuning // of common; nil for the model's own
	table  tuning.Table
}

// headerSettings are what a stream's Pulse-Set headers have left. Its fields' names are part of the snapshot format.
type headerSettings struct {
	// Values is replaced and never changed, since snapshots share it.
	Values pulse.Settings
	// Latest is the last header. A producer may send it with every message.
	Latest string
	// ToldClash is the clash that readers have heard of.
	ToldClash string
}

// tuned is what a session's engine was last tuned by.
type tuned struct {
	shared *sharedSettings // nil if the tuning is out of date
	row    pulse.Settings
	tuning *pulse.Tuning
	// clash says why a layer is left out.
	clash string
	// saved holds the settings of a restored session, until it is first tuned.
	saved pulse.Settings
}

// SetSettings replaces Config.Settings, for open streams too. A table that is refused changes nothing.
func (s *Service) SetSettings(table map[string]pulse.Settings) error { return s.loop.setTable(table) }

// Settings returns all the settings that are in force for an id, or nil while another service has the streams.
func (s *Service) Settings(id string) pulse.Settings {
	if s.StandingBy() {
		return nil
	}
	var headers pulse.Settings
	s.loop.mu.Lock()
	if e := s.loop.entries[id]; e != nil {
		headers = e.set
	}
	s.loop.mu.Unlock()
	return s.loop.settingsOf(id, headers)
}

// Settings returns all the settings that are in force for an id.
func (q *Sequencer) Settings(id string) pulse.Settings {
	var headers pulse.Settings
	if element := q.entries[id]; element != nil {
		headers = element.Value.(*logged).Settings.Values
	}
	return q.runner.settingsOf(id, headers)
}

func (s *setup) settingsOf(id string, headers pulse.Settings) pulse.Settings {
	shared, all := s.shared.Load(), pulse.Settings{}
	_, kept, _ := shared.combine(s.model, shared.table[id], headers)
	maps.Copy(all, s.model.Settings())
	maps.Copy(all, kept)
	return all
}

func (s *setup) setTable(table tuning.Table) error {
	if err := tuning.Check(s.model, table); err != nil {
		return err
	}
	s.shared.Store(&sharedSettings{table: tuning.Clone(table)})
	return nil
}

// tune puts the engine under the settings that are in force.
func (s *session) tune() {
	shared, t := s.setup.shared.Load(), &s.tuned
	if len(s.Former) > 0 && len(s.inlets) == 1 && !s.inlets[0].timed() {
		s.Former = nil
		s.tuneEngine()
	}
	if t.shared == shared {
		return
	}
	row := shared.table[s.ID]
	if t.saved != nil && !maps.Equal(t.saved, s.layered(shared.common, row)) {
		s.addFormer(t.saved)
	}
	if t.shared == nil || t.shared.tuning != shared.tuning || !maps.Equal(t.row, row) {
		s.keepFormer()
		t.tuning, _, t.clash = shared.combine(s.setup.model, row, s.Settings.Values)
		s.tuneEngine()
	}
	t.shared, t.row, t.saved = shared, row, nil
}

// combine keeps as many layers as suit each other. They were checked, but one may have changed since.
func (shared *sharedSettings) combine(model *pulse.Model, row, headers pulse.Settings) (_ *pulse.Tuning, kept pulse.Settings, clash string) {
	for _, layers := range [][2]pulse.Settings{{row, headers}, {nil, headers}, {row, nil}} {
		if len(layers[0])+len(layers[1]) == 0 {
			continue
		}
		kept = tuning.Overlay(shared.common, layers[0], layers[1])
		combined, err := model.Tune(kept)
		if err == nil {
			return combined, kept, clash
		}
		clash = cmp.Or(clash, fault.Text(err))
	}
	return shared.tuning, shared.common, clash
}

// onlySets reports whether a message is about settings alone. It opens no stream, and fixes no format.
func (it *item) onlySets() bool {
	return it.Set != "" && it.size() == 0 && !it.End && !it.HasOffset && it.Format == "" && it.Accept == "" && it.Unknown == "" && it.Err == nil
}

func (r *runner) takeSettings(s *session, it *item) {
	if it.Start {
		r.end(s, EndRequest)
	}
	r.applySettings(s, it)
}

// applySettings takes a message's Pulse-Set ahead of its samples, which run whether or not that is refused.
func (r *runner) applySettings(s *session, it *item) {
	s.tune()
	if it.Set != "" && it.Unknown == "" && !it.continued && (it.Set != s.Settings.Latest || it.size() == 0) {
		r.run()
		s.Settings.Latest = it.Set
		if err := s.changeSettings(it.Set); err != nil {
			r.refuseSettings(s, "no setting was changed: "+fault.Text(err))
		}
	}
	if clash := s.tuned.clash; clash != s.Settings.ToldClash {
		s.Settings.ToldClash = clash
		if clash != "" {
			r.refuseSettings(s, "the stream's settings do not fit together, so some are not in force: "+clash)
		}
	}
}

func (r *runner) refuseSettings(s *session, reason string) {
	r.run()
	status := Status{Event: Refused, Code: fault.BadSetting, Reason: reason}
	if s.begun() {
		r.emitStatus(s, status)
	} else { // No stream's total counts it.
		r.emit(r.cause, r.report(s.ID, status))
	}
}

func (s *session) changeSettings(header string) error {
	model, t := s.setup.model, &s.tuned
	values, err := tuning.Change(s.Settings.Values, model.Settings(), header)
	if err != nil || maps.Equal(values, s.Settings.Values) {
		return err
	}
	combined, _, clash := t.shared.combine(model, t.row, values)
	if clash != "" && !within(values, s.Settings.Values) { // Taking settings back is never refused.
		return fault.New(fault.BadSetting, "%s", clash)
	}
	s.keepFormer()
	s.Settings.Values, t.tuning, t.clash, s.urgent = values, combined, clash, true
	s.tuneEngine()
	return nil
}

func within(some, all pulse.Settings) bool { return maps.Equal(tuning.Overlay(all, some), all) }

// repeats reports whether a message is a retry of input that has run. Its settings may be out of date.
func (in *inlet) repeats(it *item) bool {
	return it.HasOffset && in.Anchored && it.size() > 0 && it.Offset+max(it.size(), int64(len(it.whole))) <= in.Bytes+in.Base
}

// endSettings runs as a session ends. Settings from headers end with their stream, unless its producer has
// only rebooted. Those that were set ahead of a stream outlast the Pulse-Start with which it begins.
func (r *runner) endSettings(s *session, reason string, finished bool) {
	if reason == EndRestart || reason == EndRequest && !s.Open && !finished {
		return
	}
	if len(s.Settings.Values) > 0 && reason != EndRequest && !s.Open {
		r.refuseSettings(s, "the settings from Pulse-Set are dropped, since the id has no open stream, and its place ends with the reason "+reason)
	}
	s.Settings, s.tuned = headerSettings{}, tuned{}
}

// worthKeeping reports whether the session holds anything that a new one would not.
func (s *session) worthKeeping() bool { return s.begun() || len(s.Settings.Values) > 0 }
