package stream

import (
	"cmp"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/convert"
	"github.com/pulsed/pulsed/stream/signal"
)

// maxOffset keeps arithmetic on positions far from overflow.
const maxOffset = 1 << 53

// An inlet follows one input of one stream from bytes to the model's rows.
type inlet struct {
	inletState
	format    signal.Format
	decoder   *signal.Decoder // nil until a usable format is fixed
	converter *convert.Converter
}

// inletState is saved as it stands, so its fields' names are part of the snapshot format.
type inletState struct {
	Begun, Ended bool
	// Header is the format's text. It outlasts a failure, so that later messages without one are not misread.
	Header string

	// Bytes counts all input, lost or not, from a frame boundary. Once Anchored, Bytes+Base is the next offset.
	Bytes, Base int64
	Anchored    bool
	// Missing counts lost bytes that no gap has announced yet.
	Missing int64
	// Stale says that the decoder and converter do not continue at Bytes.
	Stale bool

	// First is the first offset that was seen, and Origin the one at which the events' clock is 0.
	First, Origin int64
	// Late says that the input opened past its origin, which no gap has announced yet.
	Late bool
	// Unsure says that the input was restored after a crash, and may have run on since it was saved.
	Unsure      bool
	Fingerprint fingerprint
	// RepeatsSince is when the first repeat came, if nothing new has come since.
	RepeatsSince time.Time

	// Frame is the index of the converter's next frame, and FirstFrame that of the stream's first.
	Frame, FirstFrame int64
	// Held waits for the other inputs, and Row is the index of the row after it.
	Held []float32
	Row  int64
	// Absence is for an input that may be absent.
	Absence absence

	// Placed says that the input is JSON or has had a timestamp, so that the converter keeps its clock.
	Placed bool
	Clock  clockState
	JSON   jsonState
}

// locate returns by how many bytes a message starts past the next one expected.
func (in *inlet) locate(m *Message) int64 {
	if m.HasOffset && !in.Anchored {
		if !in.Begun {
			in.Bytes = m.Offset
		}
		in.Base, in.Anchored = m.Offset-in.Bytes, true
	}
	in.Begun = true
	if !m.HasOffset {
		return 0
	}
	return m.Offset - (in.Bytes + in.Base)
}

// startsOver reports whether a message goes back to the first byte.
func (in *inlet) startsOver(m *Message) bool {
	return m.HasOffset && m.Offset == 0 && in.Anchored && in.Bytes+in.Base > 0
}

// badHeader returns what is wrong with a message's headers, for an input that can do without the message.
// Plain samples cannot, and their stream fails.
func (in *inlet) badHeader(it *item, format string) (err error) {
	if !in.Placed || in.decoder == nil {
		return nil
	}
	if it.Err == nil && format != "" && format != in.Header {
		_, err = signal.ParseFormat(format)
	}
	return cmp.Or(it.Err, err)
}

// checkFormat fixes the format, or holds a later message to it.
func (in *inlet) checkFormat(text string, port *inputPort, limits *Limits) error {
	if in.decoder != nil && (text == "" || text == in.Header) {
		return nil
	}
	if text != "" {
		in.Header = text
	}
	fixed := in.decoder != nil
	format, err := port.format(in.Header, limits)
	if err == nil && !fixed {
		err = port.checkAssumedRate(in.Header)
	}
	if err == nil && fixed && format != in.format {
		err = fault.New(fault.FormatChanged, "the format changed from %v to %v within a stream; send Pulse-Start with a new format", in.format, format)
		in.switchTo(format, port)
		return err
	}
	if err != nil {
		in.decoder = nil
	}
	if err != nil || fixed {
		return err
	}
	if err := in.adopt(format, port); err != nil {
		return err
	}
	in.Frame = in.nextFrame()
	in.FirstFrame = in.Frame
	return nil
}

// switchTo counts frames of another format from here on, so that the stream which follows the failed
// one starts on a frame boundary, and in step with the other inputs.
func (in *inlet) switchTo(format signal.Format, port *inputPort) {
	rows := in.rowsTaken(port)
	in.Base, in.Bytes = in.Base+in.Bytes, 0
	in.Placed, in.Clock, in.JSON = false, clockState{}, jsonState{}
	if in.adopt(format, port) != nil {
		in.decoder = nil
		return
	}
	in.Frame, in.FirstFrame = 0, -in.bytesIn(rows, port)/frameBytes(format)
}

func (in *inlet) adopt(format signal.Format, port *inputPort) (err error) {
	stated, _ := signal.ParseFormat(in.Header) // Without a rate, timestamps show the device's own.
	in.converter, err = convert.New(source(signal.WithRate(format, signal.RateOf(stated))), port.target())
	if err != nil {
		return err
	}
	in.format = format
	if in.readsJSON() { // Its decoder is the runner's, and no frame spans two messages.
		in.Placed, format = true, signal.Format{Encoding: signal.U8}
	}
	in.decoder, err = signal.NewDecoder(format)
	return err
}

// retarget gives the converter an input's new terms, as a restore under them would. If they cannot be
// used, it keeps the old.
func (in *inlet) retarget(port *inputPort) {
	if in.decoder == nil {
		return
	}
	renewed := inlet{inletState: in.inletState}
	state, err := in.converter.Snapshot(nil)
	if err != nil || renewed.adopt(in.format, port) != nil {
		return
	}
	if err := renewed.converter.Restore(state); err == nil {
		in.converter = renewed.converter
	}
}

// nextFrame returns the index of the first frame that starts at or after Bytes. Of JSON it counts those that arrived.
func (in *inlet) nextFrame() int64 {
	if in.readsJSON() {
		return in.Frame
	}
	return ceilDiv(in.Bytes, frameBytes(in.format))
}

// keepsPace reports whether the input is dropped when it falls behind real time. A sensor's readings are
// not, since a late alarm still has its time, and a gap would be filled at the same cost.
func (in *inlet) keepsPace(port *inputPort) bool {
	return in.decoder != nil && in.format.Rate > 0 && !in.readsJSON() && (port.Audio || !in.Placed)
}

// rowsIn returns how many of the model's rows so many frames make.
func (in *inlet) rowsIn(frames int64, port *inputPort) int64 {
	from, to := convert.Ratio(signal.RateOf(in.format), port.rate())
	return frames/from*to + (frames%from*to+from/2)/from
}

// rowsTaken returns how many of the model's rows lie between the origin and the next frame.
func (in *inlet) rowsTaken(port *inputPort) int64 {
	return in.rowsIn(in.nextFrame()-in.FirstFrame, port)
}

// bytesIn returns how many bytes made so many of the model's rows.
func (in *inlet) bytesIn(rows int64, port *inputPort) int64 {
	from, to := convert.Ratio(signal.RateOf(in.format), port.rate())
	return (rows/to*from + ceilDiv(rows%to*from, to)) * frameBytes(in.format)
}

// decode appends the frames that data completes. It drops the rest of a frame whose start was lost.
func (in *inlet) decode(dst []float32, data []byte) []float32 {
	if len(in.decoder.Carry()) == 0 {
		data = data[min(in.nextFrame()*frameBytes(in.format)-in.Bytes, int64(len(data))):]
	}
	return in.decoder.Decode(dst, data)
}

// abandon drops rows that can no longer be continued.
func (in *inlet) abandon() { in.Held, in.Stale = nil, true }

// resume makes the decoder and converter start afresh at Bytes.
func (in *inlet) resume(port *inputPort) {
	_ = in.decoder.SetCarry(nil) // Nothing is always a valid carry.
	in.Frame = in.nextFrame()
	in.Held, in.Stale = nil, false
	if in.timed() {
		in.converter.Interrupt() // It tells when the next reading lies.
		return
	}
	in.converter.Reset()
	in.Row = in.rowsTaken(port)
	in.Clock.Shift = port.secondsAt(in.Row)
}
