package pipeline

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/gob"
	"hash/crc32"
	"slices"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/convert"
	"github.com/pulsed/pulsed/stream/signal"
)

// A Stream's snapshot is the magic, a 16-bit version, savedStream as a gob, and a CRC-32.
const (
	snapshotMagic   = "PLSIGNALS"
	snapshotVersion = 1
)

// The fields' names of these two types are part of the snapshot format.
type (
	savedStream struct {
		Engine []byte
		Unit   int64
		Inputs []savedInput
		// Encoding is the form that Encode was given, and Encoders has an entry for each output if it was called.
		Encoding string
		Encoders [][]byte
	}

	savedInput struct {
		State            inputState
		Format           string
		Rate             signal.Rate
		Carry, Converter []byte
	}
)

// Snapshot appends the stream's state to dst: the model's, and that of all its conversions. It first runs
// any rows that wait for a batch.
func (s *Stream) Snapshot(dst []byte) (_ []byte, err error) {
	s.run()
	saved := savedStream{Unit: s.unit, Encoding: s.encoding.form.String(), Inputs: make([]savedInput, len(s.inputs)), Encoders: make([][]byte, len(s.encoding.encoders))}
	saved.Engine, err = s.model.Snapshot(nil)
	for i := 0; i < len(s.inputs) && err == nil; i++ {
		saved.Inputs[i], err = s.inputs[i].save()
	}
	for i, encoder := range s.encoding.encoders {
		if encoder != nil && err == nil {
			saved.Encoders[i], err = encoder.Snapshot(nil)
		}
	}
	if err != nil {
		return dst, err
	}
	buffer := bytes.NewBuffer(binary.LittleEndian.AppendUint16(append(dst, snapshotMagic...), snapshotVersion))
	if err := gob.NewEncoder(buffer).Encode(saved); err != nil {
		return dst, fault.Wrap(err, fault.CannotSave, "cannot encode the stream")
	}
	return binary.LittleEndian.AppendUint32(buffer.Bytes(), crc32.ChecksumIEEE(buffer.Bytes()[len(dst):])), nil
}

func (in *streamInput) save() (saved savedInput, err error) {
	saved = savedInput{State: in.inputState, Format: in.format.String(), Rate: stream.RateOf(in.declared)}
	if in.decoder != nil {
		saved.Carry = in.decoder.Carry()
	}
	saved.Converter, err = in.converter.Snapshot(nil)
	return saved, err
}

// Restore continues from the snapshot of a stream with the same model, formats and encoding. Its settings
// may differ. A snapshot that is refused leaves the stream as it was.
func (s *Stream) Restore(snapshot []byte) error {
	saved, err := parseSnapshot(snapshot)
	if err != nil {
		return err
	}
	inputs, err := s.restoreInputs(saved.Inputs)
	if err != nil {
		return err
	}
	encoders, err := s.restoreEncoders(saved)
	if err != nil {
		return err
	}
	if err := s.model.Restore(saved.Engine); err != nil {
		return err
	}
	s.retuneNow()
	s.inputs, s.encoding.encoders, s.unit, s.ended = inputs, encoders, saved.Unit, false
	return nil
}

func (s *Stream) restoreInputs(saved []savedInput) ([]*streamInput, error) {
	var formats []signal.Format
	for _, in := range s.inputs {
		formats = append(formats, in.format)
	}
	alike := func(one savedInput, in *streamInput) bool {
		return one.Format == in.format.String() && one.Rate == stream.RateOf(in.declared) && len(one.State.Held)%in.width == 0
	}
	if !slices.EqualFunc(saved, s.inputs, alike) {
		return nil, fault.New(fault.OtherSnapshot, "the snapshot is of a stream with other inputs or formats; open this one as that was opened")
	}
	inputs, err := s.openInputs(formats)
	for i, in := range inputs {
		in.inputState = saved[i].State
		if in.decoder != nil {
			err = cmp.Or(err, in.decoder.SetCarry(saved[i].Carry))
		}
		err = cmp.Or(err, in.converter.Restore(saved[i].Converter))
	}
	return inputs, err
}

func (s *Stream) restoreEncoders(saved savedStream) ([]*convert.Encoder, error) {
	if saved.Encoding != s.encoding.form.String() || len(saved.Encoders) != len(s.encoding.encoders) {
		return nil, fault.New(fault.OtherSnapshot, "the snapshot is of a stream with another encoding of its outputs; call Encode as for that one")
	}
	if len(saved.Encoders) == 0 {
		return nil, nil
	}
	encoders, err := s.pipeline.newEncoders(s.encoding.form)
	for i, encoder := range encoders {
		if encoder != nil {
			err = cmp.Or(err, encoder.Restore(saved.Encoders[i]))
		}
	}
	return encoders, err
}

func parseSnapshot(data []byte) (saved savedStream, err error) {
	const header = len(snapshotMagic) + 2
	if len(data) < header+crc32.Size || !bytes.HasPrefix(data, []byte(snapshotMagic)) {
		return saved, fault.New(fault.BadSnapshot, "these %d bytes are not the snapshot of a pipeline's stream", len(data))
	}
	if version := binary.LittleEndian.Uint16(data[len(snapshotMagic):]); version != snapshotVersion {
		return saved, fault.New(fault.BadSnapshot, "the stream was saved in format version %d, and this release reads %d", version, snapshotVersion)
	}
	body := data[:len(data)-crc32.Size]
	if crc32.ChecksumIEEE(body) != binary.LittleEndian.Uint32(data[len(body):]) {
		return saved, fault.New(fault.BadSnapshot, "the snapshot is damaged or cut short")
	}
	err = gob.NewDecoder(bytes.NewReader(body[header:])).Decode(&saved)
	return saved, fault.Wrap(err, fault.BadSnapshot, "the snapshot is malformed")
}
