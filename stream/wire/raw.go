package wire

import (
	"bytes"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/stream"
)

// This file has twins of DecodeInput and EncodeResult for messages as they stand on a socket. They make no map of the headers.

const (
	headerStart = "NATS/1.0\r\n"
	lineEnd     = "\r\n"
)

// DecodeRawInput is DecodeInput for a block of headers. Only the message's Data shares memory with the arguments.
func DecodeRawInput(prefix string, subject, header, data []byte) stream.Message {
	m := stream.Message{Data: data}
	if len(header) > 0 {
		if usual := readUsualHeaders(&m, header); !usual {
			parsed, _ := nats.DecodeHeadersMsg(header) // The client, too, delivers a message without headers that it cannot read.
			return DecodeInput(prefix, &nats.Msg{Subject: string(subject), Header: parsed, Data: data})
		}
	}
	m.Stream, m.Input = splitSubject(prefix, string(subject))
	return m
}

// readUsualHeaders gives up unless each of our headers is valid, is given once, and is spelled as documented.
func readUsualHeaders(m *stream.Message, header []byte) (usual bool) {
	rest, usual := bytes.CutPrefix(header, []byte(headerStart))
	var seen [len(inputHeaders)]bool
	for usual && string(rest) != lineEnd {
		var line []byte
		line, rest, _ = bytes.Cut(rest, []byte("\n"))
		key, value, named := bytes.Cut(line, []byte(":"))
		i := 0
		for i < len(inputHeaders) && string(key) != inputHeaders[i] {
			i++
		}
		switch value = bytes.TrimSpace(value); {
		case !named:
			return false
		case i == len(inputHeaders):
			usual = len(key) == 0 || key[0]|0x20 != 'p' // Others' headers mean nothing here.
		case seen[i]:
			return false
		case i == offsetHeader:
			offset, err := strconv.ParseUint(string(value), 10, 63)
			m.Offset, m.HasOffset, seen[i], usual = int64(offset), true, true, err == nil
		default:
			seen[i], usual = true, setHeader(m, i, string(value)) == nil
		}
	}
	return usual
}

// A RawResult is a message whose Subject and Header are buffers for reuse.
type RawResult struct{ Subject, Header, Data []byte }

// Encode is EncodeResult.
func (r *RawResult) Encode(prefix string, result *stream.Result) {
	r.Subject = append(append(r.Subject[:0], prefix...), '.')
	r.Subject = append(append(append(r.Subject, result.Stream...), '.'), result.Output...)
	r.Data = result.Data
	if asJSON(result) {
		r.Data = encodeJSONRows(result)
	}
	header := r.Header[:0]
	if result.Output != stream.StatusOutput {
		header = strconv.AppendInt(beginHeader(header, stepHeader), result.Step, 10)
	}
	if result.Rows != 0 {
		header = append(beginHeader(header, shapeHeader), result.Shape...)
	}
	if result.Format != "" {
		header = append(beginHeader(header, formHeader), result.Format...)
	}
	if result.Clock != 0 {
		header = strconv.AppendFloat(beginHeader(header, clockHeader), result.Clock, 'f', -1, 64)
	}
	if !result.At.IsZero() {
		header = result.At.AppendFormat(beginHeader(header, atHeader), time.RFC3339Nano)
	}
	if result.HasTotal {
		header = strconv.AppendInt(beginHeader(header, totalHeader), result.Total, 10)
	}
	if len(header) > 0 {
		header = append(header, lineEnd+lineEnd...)
	}
	r.Header = header
}

// beginHeader ends the line before, or begins the block, and appends a key.
func beginHeader(block []byte, key string) []byte {
	before := lineEnd
	if len(block) == 0 {
		before = headerStart
	}
	return append(append(append(block, before...), key...), ": "...)
}
