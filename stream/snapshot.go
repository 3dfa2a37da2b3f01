package stream

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/gob"
	"hash/crc32"
	"math"
	"slices"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/tuning"
)

// A snapshot of many streams is the magic, a 16-bit version, savedStreams as a gob, and a CRC-32.
const (
	snapshotMagic   = "PLSTREAMS"
	snapshotVersion = 2
)

// noLimits apply to a format that was taken before.
var noLimits = Limits{Channels: math.MaxInt, Rate: math.MaxInt}

type savedStreams struct {
	Model      [32]byte
	Inputs     []Input
	InputNames []string
	Endings    savedEndings
	Sessions   []savedSession // the longest silent first
	// Running says that the streams ran on after they were saved, so that later results may have been sent.
	Running bool
	// Settings are those of all streams, if any holds readings that came under them.
	Settings pulse.Settings

	// A Sequencer adds its clock, by how much that is behind the log, and any terms that were logged.
	Clock     time.Time
	Uncounted time.Duration
	Terms     *Terms

	version uint16
}

type savedSession struct {
	State  sessionState
	Heard  time.Time
	Engine []byte
	Inlets []savedInlet
	// Closing is for a model that cannot read Engine.
	Closing []owedEvent
	// HoldsReadings says that some have yet to be judged, and Row is then the stream's row of the table of settings.
	HoldsReadings bool
	Row           pulse.Settings
}

type savedInlet struct {
	State            inletState
	Fixed            bool
	Carry, Converter []byte
}

// save returns a copy, which the session's later input does not change.
func (s *session) save(heard time.Time) (saved savedSession, err error) {
	s.tune()
	saved = savedSession{State: s.sessionState, Heard: heard, Inlets: make([]savedInlet, len(s.inlets))}
	if s.holdsReadings() {
		saved.HoldsReadings, saved.Row = true, s.tuned.row
	}
	saved.State.Former = s.saveFormer()
	for i, in := range s.inlets {
		into := &saved.Inlets[i]
		into.State, into.Fixed = in.inletState, in.decoder != nil
		if into.Fixed && (!in.Stale || in.timed()) {
			into.Carry, into.State.Held = slices.Clone(in.decoder.Carry()), slices.Clone(in.Held)
			into.Converter, err = in.converter.Snapshot(nil)
			if err != nil {
				return saved, err
			}
		}
	}
	saved.State.Accepted, err = s.saveOutlets()
	if err != nil {
		return saved, err
	}
	saved.Engine, err = s.engine.Snapshot(nil)
	if err != nil {
		return saved, err
	}
	saved.Closing, err = s.setup.closingEvents(saved.Engine, s.tuned.tuning)
	for i := range saved.Closing {
		saved.Closing[i].Event = s.timed(saved.Closing[i].Event) // A model with other inputs would not have the clock.
	}
	return saved, err
}

// carriesOver reports whether saved state means the same to this model. Settings and limits do not matter.
func (s *setup) carriesOver(saved *savedStreams) bool {
	sameSignal := func(a, b Input) bool {
		return RateOf(a) == RateOf(b) && a.Audio == b.Audio && (a.SilentAfter > 0) == (b.SilentAfter > 0)
	}
	return slices.EqualFunc(saved.Inputs, s.declared(), sameSignal) && s.model.Accepts(saved.Model)
}

// restoreSessions returns the sessions in the order of saved.Sessions. On an error it changes nothing.
func (s *setup) restoreSessions(saved *savedStreams) ([]*session, error) {
	sessions, whole := make([]*session, len(saved.Sessions)), s.carriesOver(saved)
	// Offsets and formats belong to the producer, and outlast a model as long as its inputs are the same.
	sameInputs := len(saved.Inputs) == len(s.inputs) && (len(s.inputs) == 1 || saved.InputNames == nil || slices.Equal(saved.InputNames, s.inputNames()))
	for i, one := range saved.Sessions {
		restored := s.newSession(one.State.ID)
		sessions[i], restored.sessionState = restored, one.State
		var err error
		switch {
		case len(one.Inlets) != len(saved.Inputs):
			err = fault.New(fault.BadSnapshot, "it has %d inputs, and its model had %d", len(one.Inlets), len(saved.Inputs))
		case whole:
			err = restored.resume(one)
			restored.resumeFormer(saved.Settings, one.Row)
		default:
			restored.restart(one, sameInputs)
		}
		if err != nil {
			return nil, fault.Wrap(err, fault.BadSnapshot, "stream %q", one.State.ID)
		}
		restored.placeEarly()
		if saved.version == 1 { // Its readers have had f32le, whatever the default is.
			restored.Accepted = acceptState{Settled: true, Used: true}
		}
		for k := range restored.inlets {
			in := &restored.inlets[k]
			in.Unsure = in.Unsure || saved.Running && restored.Open
			if saved.version == 1 {
				in.migrateFromVersion1()
			}
		}
	}
	s.endings.restore(saved.Endings)
	return sessions, nil
}

func (s *session) resume(saved savedSession) error {
	for i := range saved.Inlets {
		if err := s.inlets[i].restore(saved.Inlets[i], &s.setup.inputs[i]); err != nil {
			return err
		}
	}
	s.resumeOutlets()
	return s.engine.Restore(saved.Engine)
}

// restart keeps what is known of a stream apart from its model.
func (s *session) restart(saved savedSession, sameInputs bool) {
	s.interrupt(causeModel)
	s.Owed, s.Unit, s.LateUnit, s.Former = slices.Concat(s.Owed, saved.Closing), 0, 0, nil
	if !sameInputs {
		return
	}
	for i, one := range saved.Inlets {
		in, port := &s.inlets[i], &s.setup.inputs[i]
		clock := one.Converter
		one.State.Held, one.State.Stale, one.Converter = nil, true, nil
		one.State.Absence.Waits, one.State.Absence.Until = nil, 0
		if err := cmp.Or(in.restore(one, port), port.checkAssumedRate(one.State.Header)); err != nil {
			in.decoder = nil // This model does not take the format, as the next message will be told.
		} else if one.Fixed && in.Placed {
			in.converter.RestoreClock(clock)
		}
	}
}

func (in *inlet) restore(saved savedInlet, port *inputPort) error {
	in.inletState = saved.State
	if !saved.Fixed {
		return nil
	}
	// A format that was taken stays so, under lower limits too.
	format, err := port.format(in.Header, &noLimits)
	if err == nil {
		err = in.adopt(format, port)
	}
	if err != nil || in.Stale && len(saved.Converter) == 0 {
		return err
	}
	if err := in.decoder.SetCarry(saved.Carry); err != nil {
		return err
	}
	return in.converter.Restore(saved.Converter)
}

// migrateFromVersion1 works out the origin, which that version always took to be the first offset.
func (in *inlet) migrateFromVersion1() {
	if in.Anchored && in.Base == 0 && in.decoder != nil {
		in.Origin = max(in.FirstFrame, 0) * frameBytes(in.format)
		in.First = in.Origin
	}
}

func (s *setup) declared() []Input {
	inputs := make([]Input, len(s.inputs))
	for i, port := range s.inputs {
		inputs[i] = port.Input
	}
	return inputs
}

func (s *setup) encodeSnapshot(saved savedStreams) ([]byte, error) {
	saved.Model, saved.Inputs, saved.InputNames, saved.Endings = s.model.Hash(), s.declared(), s.inputNames(), s.endings.save()
	if slices.ContainsFunc(saved.Sessions, func(one savedSession) bool { return one.HoldsReadings }) {
		saved.Settings = tuning.Overlay(s.model.Settings(), s.shared.Load().common)
	}
	buffer := bytes.NewBuffer(binary.LittleEndian.AppendUint16([]byte(snapshotMagic), snapshotVersion))
	if err := gob.NewEncoder(buffer).Encode(saved); err != nil {
		return nil, fault.Wrap(err, fault.CannotSave, "cannot encode the streams")
	}
	return binary.LittleEndian.AppendUint32(buffer.Bytes(), crc32.ChecksumIEEE(buffer.Bytes())), nil
}

// decodeSnapshot checks a snapshot whole, and returns its sessions in the order of saved.Sessions.
func (s *setup) decodeSnapshot(data []byte) (saved savedStreams, sessions []*session, err error) {
	saved, err = parseSnapshot(data)
	if err == nil {
		sessions, err = s.restoreSessions(&saved)
	}
	return saved, sessions, err
}

func parseSnapshot(data []byte) (saved savedStreams, err error) {
	const header = len(snapshotMagic) + 2
	if len(data) < header+crc32.Size || !bytes.HasPrefix(data, []byte(snapshotMagic)) {
		return saved, fault.New(fault.BadSnapshot, "these %d bytes are not saved streams", len(data))
	}
	saved.version = binary.LittleEndian.Uint16(data[len(snapshotMagic):])
	if saved.version == 0 || saved.version > snapshotVersion {
		return saved, fault.New(fault.BadSnapshot, "the streams were saved in format version %d, and this release reads up to %d", saved.version, snapshotVersion)
	}
	body := data[:len(data)-crc32.Size]
	if crc32.ChecksumIEEE(body) != binary.LittleEndian.Uint32(data[len(body):]) {
		return saved, fault.New(fault.BadSnapshot, "the saved streams are damaged or cut short")
	}
	err = gob.NewDecoder(bytes.NewReader(body[header:])).Decode(&saved)
	return saved, fault.Wrap(err, fault.BadSnapshot, "the saved streams are malformed")
}
