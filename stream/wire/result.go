package wire

import (
	"iter"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/naming"
)

const (
	// stepHeader is the index of the first row, from 0 in each stream and after each reset.
	stepHeader = "Pulse-Step"
	// shapeHeader gives one row's dimensions, separated by commas. An event has none.
	shapeHeader = "Pulse-Shape"
	// clockHeader is the time of step 0 in seconds, as events count it. It is left out until a reset moves it from 0.
	clockHeader = "Pulse-Clock"
	// totalHeader, on an event or a status, counts the rows, events and statuses of the stream before it.
	// A reader that has had fewer has missed some.
	totalHeader = "Pulse-Total"
	// formHeader is the format of the rows, if the stream has asked for one.
	formHeader = "Pulse-Format"
	// atHeader is the time of the first row in RFC 3339, if the input has timestamps.
	atHeader = "Pulse-Time"
)

// Publishable reports whether a result's id and output are literal tokens. Only then can neither
// steer it to another subject.
func Publishable(result *stream.Result) bool {
	return (naming.Plain(result.Stream) || naming.Literals(result.Stream)) && naming.Literal(result.Output)
}

// CheckRows returns an error if one row of an output is more than payload bytes.
func CheckRows(model *pulse.Model, payload int) error {
	for _, port := range model.Outputs() {
		if size := 4 * port.Width(); port.Type != pulse.Events && size > payload {
			return fault.New(fault.BadOption, "one row of output %q is %d bytes, and a message holds %d; raise the server's max_payload", port.Name, size, payload)
		}
	}
	return nil
}

// Split cuts a result into runs of whole rows, of at most payload bytes unless one row is more.
func Split(result stream.Result, payload int) iter.Seq[stream.Result] {
	return func(yield func(stream.Result) bool) {
		payload := roomForRows(&result, payload)
		for result.Rows > 1 && len(result.Data) > payload {
			piece, rowBytes := result, len(result.Data)/result.Rows
			piece.Rows = max(payload/rowBytes, 1)
			piece.Data, result.Data = result.Data[:piece.Rows*rowBytes], result.Data[piece.Rows*rowBytes:]
			piece.Span = time.Duration(float64(result.Span) * float64(piece.Rows) / float64(result.Rows))
			result.At, result.Span = result.At.Add(piece.Span), result.Span-piece.Span
			result.Step, result.Rows = result.Step+int64(piece.Rows), result.Rows-piece.Rows
			if !yield(piece) {
				return
			}
		}
		yield(result)
	}
}

// EncodeResult fills msg, whose Header must not be nil, with a publishable result. It may share the data.
func EncodeResult(msg *nats.Msg, prefix string, result *stream.Result) {
	msg.Subject, msg.Data = prefix+"."+result.Stream+"."+result.Output, result.Data
	if result.Rows == 0 {
		clear(msg.Header)
	} else {
		set(msg.Header, shapeHeader, result.Shape)
	}
	if asJSON(result) {
		msg.Data = encodeJSONRows(result)
	}
	if result.Format != "" {
		set(msg.Header, formHeader, result.Format)
	} else {
		delete(msg.Header, formHeader)
	}
	if result.Clock != 0 {
		set(msg.Header, clockHeader, strconv.FormatFloat(result.Clock, 'f', -1, 64))
	} else {
		delete(msg.Header, clockHeader)
	}
	if !result.At.IsZero() {
		set(msg.Header, atHeader, result.At.Format(time.RFC3339Nano))
	} else {
		delete(msg.Header, atHeader)
	}
	if result.HasTotal {
		set(msg.Header, totalHeader, strconv.FormatInt(result.Total, 10))
	} else {
		delete(msg.Header, totalHeader)
	}
	if result.Output != stream.StatusOutput {
		set(msg.Header, stepHeader, strconv.FormatInt(result.Step, 10))
	}
}

// set allocates nothing when a message is reused.
func set(header nats.Header, key, value string) {
	if values := header[key]; len(values) == 1 {
		values[0] = value
	} else {
		header.Set(key, value)
	}
}

// DecodeResult is the inverse of EncodeResult. It also returns one row's dimensions, if there are rows.
func DecodeResult(prefix string, msg *nats.Msg) (result stream.Result, shape []int, err error) {
	result = stream.Result{Shape: msg.Header.Get(shapeHeader), Data: msg.Data}
	result.Stream = strings.TrimPrefix(msg.Subject[len(prefix):], ".")
	if dot := strings.LastIndexByte(result.Stream, '.'); dot >= 0 {
		result.Stream, result.Output = result.Stream[:dot], result.Stream[dot+1:]
	}
	if text := msg.Header.Get(clockHeader); text != "" {
		result.Clock, err = strconv.ParseFloat(text, 64)
		if err != nil || !(result.Clock >= 0 && result.Clock <= math.MaxFloat64) {
			return result, nil, fault.New(fault.BadHeader, "the message on %q has no valid %s", msg.Subject, clockHeader)
		}
	}
	if text := msg.Header.Get(atHeader); text != "" {
		result.At, err = time.Parse(time.RFC3339Nano, text)
		if err != nil {
			return result, nil, fault.New(fault.BadHeader, "the message on %q has no valid %s", msg.Subject, atHeader)
		}
	}
	if text := msg.Header.Get(totalHeader); text != "" {
		result.Total, err = strconv.ParseInt(text, 10, 64)
		result.HasTotal = err == nil
		if err != nil {
			return result, nil, fault.New(fault.BadHeader, "the message on %q has no valid %s", msg.Subject, totalHeader)
		}
	}
	if result.Output == stream.StatusOutput {
		return result, nil, nil
	}
	result.Step, err = strconv.ParseInt(msg.Header.Get(stepHeader), 10, 64)
	if err != nil {
		return result, nil, fault.New(fault.BadHeader, "the message on %q has no valid %s", msg.Subject, stepHeader)
	}
	if result.Shape == "" {
		return result, nil, nil
	}
	result.Format = msg.Header.Get(formHeader)
	form, err := Form(&result)
	if err == nil && form.JSON {
		result.Data, err = decodeJSONRows(msg.Data)
	}
	if err != nil {
		return result, nil, fault.New(fault.BadHeader, "the message on %q is not rows of the format %.40q", msg.Subject, result.Format)
	}
	data, rowBytes := result.Data, form.Encoding.Size()
	for text := range strings.SplitSeq(result.Shape, ",") {
		size, err := strconv.Atoi(text)
		if err != nil || size < 1 || size > len(data)/rowBytes || len(data)%(rowBytes*size) != 0 {
			return result, nil, fault.New(fault.BadHeader, "the %d bytes on %q are not rows of shape %.40q", len(msg.Data), msg.Subject, result.Shape)
		}
		shape, rowBytes = append(shape, size), rowBytes*size
	}
	result.Rows = len(data) / rowBytes
	return result, shape, nil
}
