package stream

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"hash/crc32"
	"slices"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
)

// A snapshot of many streams is the magic, a 16-bit version, savedStreams as a gob, and a CRC-32.
const (
	snapshotMagic   = "PLSTREAMS"
	snapshotVersion = 1
)

type savedStreams struct {
	Model    [32]byte
	Inputs   []Input
	Clock    time.Time
	Sessions []savedSession // the longest silent first
	// Running says that the streams ran on after they were saved, so that later results may have been sent.
	Running bool
}

type savedSession struct {
	State  sessionState
	Heard  time.Time
	Engine []byte
	Inlets []savedInlet
}

type savedInlet struct {
	State            inletState
	Fixed            bool
	Carry, Converter []byte
}

func (s *session) save(heard time.Time) (saved savedSession, err error) {
	saved = savedSession{State: s.sessionState, Heard: heard, Inlets: make([]savedInlet, len(s.inlets))}
	for i, in := range s.inlets {
		into := &saved.Inlets[i]
		if into.State, into.Fixed = in.inletState, in.decoder != nil; into.Fixed && !in.Stale {
			into.Carry, into.State.Held = slices.Clone(in.decoder.Carry()), slices.Clone(in.Held)
			if into.Converter, err = in.converter.Snapshot(nil); err != nil {
				return saved, err
			}
		}
	}
	saved.Engine, err = s.engine.Snapshot(nil)
	return saved, err
}

func (s *setup) restoreSession(saved savedSession) (*session, error) {
	restored := s.newSession(saved.State.ID)
	restored.sessionState = saved.State
	if len(saved.Inlets) != len(s.inputs) {
		return nil, fault.New(fault.BadSnapshot, "it has %d inputs, and the model has %d", len(saved.Inlets), len(s.inputs))
	}
	for i := range saved.Inlets {
		if err := restored.inlets[i].restore(saved.Inlets[i], &s.inputs[i], &s.Limits); err != nil {
			return nil, err
		}
	}
	return restored, restored.engine.Restore(saved.Engine)
}

func (in *inlet) restore(saved savedInlet, port *inputPort, limits *Limits) error {
	if in.inletState = saved.State; !saved.Fixed {
		return nil
	}
	format, err := port.format(in.Header, limits)
	if err == nil {
		err = in.adopt(format, port)
	}
	if err != nil || in.Stale {
		return err
	}
	if err := in.decoder.SetCarry(saved.Carry); err != nil {
		return err
	}
	return in.converter.Restore(saved.Converter)
}

func (s *setup) declared() []Input {
	inputs := make([]Input, len(s.inputs))
	for i, port := range s.inputs {
		inputs[i] = port.Input
	}
	return inputs
}

func (s *setup) encodeSnapshot(saved savedStreams) ([]byte, error) {
	saved.Model, saved.Inputs = s.model.Hash(), s.declared()
	buffer := bytes.NewBuffer(binary.LittleEndian.AppendUint16([]byte(snapshotMagic), snapshotVersion))
	if err := gob.NewEncoder(buffer).Encode(saved); err != nil {
		return nil, fault.Wrap(err, fault.CannotSave, "cannot encode the streams")
	}
	return binary.LittleEndian.AppendUint32(buffer.Bytes(), crc32.ChecksumIEEE(buffer.Bytes())), nil
}

// decodeSnapshot checks a snapshot whole, and returns its sessions in the order of saved.Sessions.
func (s *setup) decodeSnapshot(data []byte) (saved savedStreams, sessions []*session, err error) {
	const header = len(snapshotMagic) + 2
	if len(data) < header+crc32.Size || !bytes.HasPrefix(data, []byte(snapshotMagic)) {
		return saved, nil, fault.New(fault.BadSnapshot, "these %d bytes are not saved streams", len(data))
	}
	if version := binary.LittleEndian.Uint16(data[len(snapshotMagic):]); version != snapshotVersion {
		return saved, nil, fault.New(fault.BadSnapshot, "the streams were saved in format version %d, and this release reads up to %d", version, snapshotVersion)
	}
	body := data[:len(data)-crc32.Size]
	if crc32.ChecksumIEEE(body) != binary.LittleEndian.Uint32(data[len(body):]) {
		return saved, nil, fault.New(fault.BadSnapshot, "the saved streams are damaged or cut short")
	}
	if err := gob.NewDecoder(bytes.NewReader(body[header:])).Decode(&saved); err != nil {
		return saved, nil, fault.Wrap(err, fault.BadSnapshot, "the saved streams are malformed")
	}
	if saved.Model != s.model.Hash() || !slices.Equal(saved.Inputs, s.declared()) {
		return saved, nil, fault.New(fault.OtherSnapshot, "the streams were saved by another model or pipeline")
	}
	for _, one := range saved.Sessions {
		restored, err := s.restoreSession(one)
		if err != nil {
			return saved, nil, fault.Wrap(err, fault.BadSnapshot, "stream %q", one.State.ID)
		}
		sessions = append(sessions, restored)
	}
	return saved, sessions, nil
}
