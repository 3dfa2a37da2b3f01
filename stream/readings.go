package stream

import (
	"bytes"
	"cmp"
	"strings"
	"unicode/utf8"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/convert"
	"github.com/pulsed/pulsed/stream/signal"
)

// This file tells JSON from samples, and reads it.

const (
	// turnsJSON is how many messages of JSON in a row show that a stream with no stated format has changed to it.
	turnsJSON = 3
	// laterPieces is how many more pieces JSON that was cut short is expected to have.
	laterPieces = 4
)

var (
	errBareNumber = fault.New(fault.FileAmbiguous, "the message reads as a number, and could as well be samples; say which with the header Pulse-Format, or for all streams with serve --format, as json or as an encoding such as f32le")
	errNotSamples = fault.New(fault.BadReading, "the message looks like JSON or other text, where samples are expected; send JSON whole, as a new stream with Pulse-Format: json")
)

// jsonState is saved as it stands, so its fields' names are part of the snapshot format.
type jsonState struct {
	// Layout is what the first object made of the Declared one. It is zero until then.
	Layout, Declared jsonLayout
	// Doubts is how many more messages of any text are taken for the rest of one that was refused. Wholes
	// counts the latest that were refused as whole JSON.
	Doubts, Wholes int
}

// jsonLayout is signal.JSONLayout in a form that can be compared, with Columns as in Input.
type jsonLayout struct {
	Columns, Time string
	Width         int
}

func (l jsonLayout) expand() signal.JSONLayout {
	layout := signal.JSONLayout{Time: l.Time, Width: l.Width}
	if l.Columns != "" {
		layout.Columns = strings.Split(l.Columns, "\n")
	}
	return layout
}

// complete fills in the layout from a first reading. With a timestamp in a header, that needs none of its own.
func (l jsonLayout) complete(it *item, text []byte) (jsonLayout, error) {
	layout, err := l.expand().Complete(text)
	if err != nil && it.Time != "" && l.Time != "" {
		l.Time = ""
		layout, err = l.expand().Complete(text)
	}
	return jsonLayout{strings.Join(layout.Columns, "\n"), layout.Time, l.Width}, err
}

// jsonReader is a runner's, and serves all its streams.
type jsonReader struct {
	decoders map[jsonLayout]*signal.JSONDecoder
	latest   *signal.JSONDecoder
	layout   jsonLayout // the latest's
	readings convert.Readings
}

func (j *jsonReader) decoder(layout jsonLayout) *signal.JSONDecoder {
	const kept = 16
	if j.latest != nil && layout == j.layout {
		return j.latest
	}
	if j.decoders[layout] == nil {
		if j.decoders == nil || len(j.decoders) == kept {
			j.decoders = map[jsonLayout]*signal.JSONDecoder{}
		}
		j.decoders[layout] = signal.NewJSONDecoder(layout.expand())
	}
	j.latest, j.layout = j.decoders[layout], layout
	return j.latest
}

// read decodes a message into j.readings. A stream keeps to the fields that its first object had.
func (j *jsonReader) read(state *jsonState, declared jsonLayout, it *item, text []byte) (err error) {
	layout := state.Layout
	if state.Declared != declared {
		layout = declared
		if bytes.IndexByte(text, '{') < 0 {
			return j.decoder(layout).Decode(&j.readings.Readings, text)
		}
		layout, err = declared.complete(it, text)
		if err != nil {
			return err
		}
		state.Layout, state.Declared = layout, declared
	}
	return j.decoder(layout).Decode(&j.readings.Readings, text)
}

func (p *inputPort) jsonLayout(channels int) jsonLayout {
	return jsonLayout{p.Columns, p.Time, channels}
}

func (in *inlet) readsJSON() bool { return in.format.Encoding == signal.JSON }

// formatOf returns the format in which to take a message, or an error if it must not be read as samples.
func (r *runner) formatOf(s *session, index int, it *item) (format string, refusal error) {
	in, port := &s.inlets[index], &r.inputs[index]
	format, fixed := it.Format, in.decoder != nil
	if !fixed && in.Header == "" {
		format = cmp.Or(format, r.Format)
	}
	if it.continued || len(it.whole) == 0 || fixed && in.readsJSON() && (format == "" || format == in.Header) {
		return format, nil
	}
	if port.Audio && len(it.whole) <= 2 { // One sample of sound is a digit or two too often.
		return format, nil
	}
	likeness, before := signal.LikenessOf(it.whole), in.JSON
	in.JSON.Doubts, in.JSON.Wholes = 0, 0
	if likeness == signal.NotText || likeness == signal.AnyText && before.Doubts == 0 && !spellsVastFloat(it.whole) {
		return format, nil
	}
	stated := cmp.Or(format, in.Header)
	samples, err := port.format(stated, &r.Limits)
	if err != nil || samples.Encoding == signal.JSON {
		return format, nil
	}
	expected := signal.Anything
	if stated != "" {
		expected = signal.StatedSamples
	} else if fixed {
		expected = signal.MoreSamples
	}
	switch verdict, followsText := signal.Judge(it.whole, likeness, expected), before.Doubts > 0 && it.Format == ""; {
	case verdict == signal.BareNumber:
		refusal = errBareNumber
	case verdict == signal.AsJSON:
		format, refusal = r.tryJSON(index, it)
	case verdict == signal.StrayJSON || followsText || stated == "" && in.unlikelySamples(it.whole, likeness, samples):
		refusal = errNotSamples
	}
	switch {
	case refusal == nil:
	case likeness == signal.WholeJSON:
		in.JSON.Wholes = before.Wholes + 1
	case likeness == signal.AnyText:
		in.JSON.Doubts = max(before.Doubts-1, 0)
	default:
		in.JSON.Doubts = laterPieces
	}
	return format, refusal
}

// refuseText leaves the stream as it is. Without offsets the text is no part of its bytes, so that the
// samples around it keep their frames. A single byte most likely is one.
func (r *runner) refuseText(s *session, index int, it *item, fresh int64, reason error) {
	in := &s.inlets[index]
	r.refuse(s, it.heard, reason)
	if it.HasOffset || fresh == 1 {
		in.Bytes += fresh
		if in.decoder != nil {
			in.Missing += fresh
		}
	}
}

// divisible reports whether a queue may cut the message. A block with a timestamp must stay whole, and so must any text.
func (it *item) divisible() bool {
	const enough = 256
	return it.continued || it.Time == "" && signal.LikenessOf(it.Data[:min(len(it.Data), enough)]) == signal.NotText
}

// tryJSON takes the first message of a stream that states no format, if it is like JSON. Only one that has
// a reading makes it a stream of JSON.
func (r *runner) tryJSON(index int, it *item) (format string, refusal error) {
	port := &r.inputs[index]
	defer r.json.readings.Release()
	if err := r.json.read(&jsonState{}, port.jsonLayout(port.width), it, it.whole); err != nil {
		return "", err
	}
	return string(signal.JSON), nil
}

// unlikelySamples judges text that is too short to tell by its syntax, such as a bare number or "online".
func (in *inlet) unlikelySamples(text []byte, likeness signal.Likeness, format signal.Format) bool {
	const longNumber = 8
	size := frameBytes(format)
	aligned := in.Bytes%size == 0
	switch {
	case aligned && format.Encoding == signal.F32LE && spellsVastFloat(text):
		return true
	case likeness == signal.AnyText || len(text) < 3:
		return false
	}
	return len(text) >= longNumber && bytes.ContainsAny(text, `."`) || aligned && int64(len(text))%size != 0
}

// spellsVastFloat reports whether text as f32le has a value of 2^55 or more, as a small letter in a last byte gives.
func spellsVastFloat(text []byte) bool {
	const vastExponent = 0x5B
	for i := 3; i < len(text); i += 4 {
		if vastExponent <= text[i] && text[i] < utf8.RuneSelf {
			return true
		}
	}
	return false
}

// turnedJSON reports whether a device that states no format has changed from samples to JSON.
func (in *inlet) turnedJSON(it *item) bool {
	return in.JSON.Wholes >= turnsJSON-1 && in.decoder != nil && in.Header == "" && it.Format == "" && signal.LikenessOf(it.whole) == signal.WholeJSON
}

// takeJSON places the readings of a message. What cannot be read is refused, and the stream keeps its state.
func (r *runner) takeJSON(s *session, index int, it *item, seen int64) error {
	if it.continued { // The first piece stood for the whole message.
		return nil
	}
	in, text := &s.inlets[index], it.whole[seen:]
	defer r.json.readings.Release()
	if err := r.json.read(&in.JSON, r.inputs[index].jsonLayout(in.format.Channels), it, text); err != nil {
		r.refuse(s, it.heard, err)
		return nil
	}
	readings, p := &r.json.readings, r.startPlacing(s, index, it.heard, len(text))
	in.converter.NameTime(in.JSON.Layout.Time)
	var first []byte
	if it.Time != "" {
		r.stamp = append(r.stamp[:0], it.Time...)
		first = r.stamp
	}
	bypassed := in.converter.PlaceReadings(p, readings, first)
	p.taken = p.taken || bypassed
	in.Frame += int64(len(readings.Frames) / in.format.Channels)
	if readings.Skipped > 0 {
		p.Refuse(fault.New(fault.BadReading, "%d of the message's objects have none of the input's columns, and are left out", readings.Skipped))
	}
	return p.finish()
}
