package wire

import (
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/naming"
)

// HeaderRoom is what a message's headers may take of a server's max_payload.
const HeaderRoom = 512

// The comments on the headers, here and in result.go, make docs/reference/messages.md.
const (
	// formatHeader is a format such as "mulaw;rate=8000;channels=1", or "json". An input's first message fixes it.
	formatHeader = iota
	// offsetHeader counts the bytes of this input that were sent before this message.
	offsetHeader
	// startHeader, if 1, ends any open stream with this id, and starts a new one at this offset. With several
	// inputs, only the first message of all carries it, and each input starts at its own first offset.
	startHeader
	// endHeader, if 1, ends this input after this payload. On an empty message it opens no stream.
	endHeader
	// queryHeader, if 1 on an empty request, asks for the stream's progress. It opens no stream, and breaks no silence.
	queryHeader
	// timeHeader is the time of the message's first frame, in RFC 3339 or as a Unix time. Later messages need none.
	timeHeader
	// acceptHeader asks for results in a format such as "mulaw;rate=8000;channels=1;rows=160", or "json". The rate
	// defaults to the output's, or to 8000 for mulaw and alaw. A stream's first message fixes it.
	acceptHeader
)

var inputHeaders = [...]string{"Pulse-Format", "Pulse-Offset", "Pulse-Start", "Pulse-End", "Pulse-Query", "Pulse-Time", "Pulse-Accept"}

// settingsHeader gives the stream's own settings, as in "alarm.threshold=7". It alone may be given several times.
const settingsHeader = "Pulse-Set"

// resultHeaders mean nothing on input. They pass, so that one service can take another's results.
var resultHeaders = [...]string{stepHeader, shapeHeader, clockHeader, totalHeader, "Pulse-Place"}

// DecodeInput reads a message whose subject lies under prefix, which may be a pattern. What it cannot
// understand it reports in the message's Err, which depends on nothing but the message.
func DecodeInput(prefix string, msg *nats.Msg) stream.Message {
	m := stream.Message{Data: msg.Data}
	m.Stream, m.Input = splitSubject(prefix, msg.Subject)
	var (
		values [len(inputHeaders)]string
		counts [len(inputHeaders)]int
		sets   = make([]string, 0, 1)
	)
	for key, given := range msg.Header {
		if strings.EqualFold(key, settingsHeader) {
			sets = append(sets, strings.Join(given, ","))
		} else if i := indexOf(inputHeaders[:], key); i >= 0 && len(given) > 0 {
			values[i], counts[i] = strings.TrimSpace(given[0]), counts[i]+len(given)
		} else if i < 0 && isOurs(key) && indexOf(resultHeaders[:], key) < 0 {
			m.Unknown = max(m.Unknown, key) // The map's order must not show in the result.
		}
	}
	slices.Sort(sets) // The map's order again.
	m.Set = strings.Join(sets, ",")
	for i, count := range counts {
		var err error
		if count > 1 {
			err = fault.New(fault.BadHeader, "%s is given %d times", inputHeaders[i], count)
		} else if count == 1 {
			err = setHeader(&m, i, values[i])
		}
		if m.Err == nil {
			m.Err = err
		}
	}
	return m
}

func indexOf(names []string, key string) int {
	return slices.IndexFunc(names, func(name string) bool { return len(key) == len(name) && strings.EqualFold(key, name) })
}

func isOurs(key string) bool {
	const prefix = "Pulse-"
	return len(key) >= len(prefix) && strings.EqualFold(key[:len(prefix)], prefix)
}

func setHeader(m *stream.Message, header int, value string) error {
	switch header {
	case formatHeader:
		m.Format = value
	case timeHeader:
		m.Time = value
	case acceptHeader:
		m.Accept = value
	case offsetHeader:
		offset, err := strconv.ParseUint(value, 10, 63)
		if err != nil {
			return fault.New(fault.BadHeader, "%s is %.40q; use a count of bytes in decimal", inputHeaders[header], value)
		}
		m.Offset, m.HasOffset = int64(offset), true
	default:
		if value != "0" && value != "1" {
			return fault.New(fault.BadHeader, "%s is %.40q; use 1, or leave it out", inputHeaders[header], value)
		}
		switch header {
		case startHeader:
			m.Start = value == "1"
		case endHeader:
			m.End = value == "1"
		case queryHeader:
			if value == "1" && len(m.Data) > 0 {
				return fault.New(fault.BadHeader, "a message with %s has a payload; send samples in a message of their own", inputHeaders[header])
			}
			m.Query = value == "1"
		}
	}
	return nil
}

// Answerable reports whether a query about a stream may be answered on reply: an inbox, or the id
// under the output prefix. Any other subject would let a producer publish with the service's rights.
func Answerable(outPrefix, id, reply string) bool {
	return strings.HasPrefix(reply, nats.InboxPrefix) || naming.CheckID(id) == nil && reply == AnswerSubject(outPrefix, id)
}

// AnswerSubject writes the id as one word, so that no reader takes an answer for a result.
func AnswerSubject(outPrefix, id string) string { return outPrefix + "." + AsWord(id) }

// EncodeInput is the inverse of DecodeInput. The caller has checked the id and the input's name.
func EncodeInput(prefix string, m stream.Message) *nats.Msg {
	msg := &nats.Msg{Subject: subjectOf(prefix, m.Stream), Header: nats.Header{}, Data: m.Data}
	if m.Input != "" {
		msg.Subject += "." + m.Input
	}
	if m.Format != "" {
		msg.Header.Set(inputHeaders[formatHeader], m.Format)
	}
	if m.Time != "" {
		msg.Header.Set(inputHeaders[timeHeader], m.Time)
	}
	if m.Accept != "" {
		msg.Header.Set(inputHeaders[acceptHeader], m.Accept)
	}
	if m.Set != "" {
		msg.Header.Set(settingsHeader, m.Set)
	}
	if m.HasOffset {
		msg.Header.Set(inputHeaders[offsetHeader], strconv.FormatInt(m.Offset, 10))
	}
	if m.Start {
		msg.Header.Set(inputHeaders[startHeader], "1")
	}
	if m.End {
		msg.Header.Set(inputHeaders[endHeader], "1")
	}
	if m.Query {
		msg.Header.Set(inputHeaders[queryHeader], "1")
	}
	return msg
}
