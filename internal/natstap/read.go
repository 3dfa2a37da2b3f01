package natstap

import (
	"bytes"
	"math"
)

const (
	bufferBytes = 256 << 10
	// longestMessage is the most that is diverted. The client's cost is small beside that of a longer one.
	longestMessage = bufferBytes / 2
	lineEnd        = "\r\n"
)

// A reader holds what has come from the server, and has not been passed on.
type reader struct {
	buffer, unread []byte
	// owed is how many of the next bytes are the client's. They may not all have come yet.
	owed     int
	messages []Message
}

// Read gives the client all but the diverted messages. The client has dealt with one read before it makes the next,
// so it and the takers see everything in the server's order.
func (s *Socket) Read(into []byte) (n int, err error) {
	r := &s.reader
	for r.owed == 0 {
		if s.opaque.Load() {
			r.owed = math.MaxInt
		} else if sorted := s.sortNext(); !sorted {
			err = s.fill()
		}
		if err != nil {
			return 0, err
		}
	}
	into = into[:min(len(into), r.owed)]
	if len(r.unread) > 0 {
		n = copy(into, r.unread)
		r.unread = r.unread[n:]
	} else {
		n, err = s.Conn.Read(into)
	}
	r.owed -= n
	return n, err
}

func (s *Socket) fill() error {
	r := &s.reader
	if r.buffer == nil {
		r.buffer = make([]byte, bufferBytes)
	}
	kept := copy(r.buffer, r.unread)
	n, err := s.Conn.Read(r.buffer[kept:])
	r.unread = r.buffer[:kept+n]
	if n > 0 {
		return nil // The next read meets the error again.
	}
	return err
}

// sortNext deals with the leading operations that have one destination. It returns false if it needs more bytes.
func (s *Socket) sortNext() bool {
	r := &s.reader
	var to *diversion
	end := 0
	r.messages = r.messages[:0]
	for end < len(r.unread) {
		rest := r.unread[end:]
		op, known := parse(rest)
		if !known {
			s.opaque.Store(end == 0) // Whatever it is, the client can judge it.
			break
		}
		d := s.tap.diversionOf(op.sid)
		if d != nil && op.size > longestMessage {
			if to != nil {
				break
			}
			d.behind, d = true, nil
		}
		if op.size == 0 || d != nil && op.size > len(rest) || end > 0 && d != to {
			break
		}
		if d != nil {
			body := rest[op.line : op.size-len(lineEnd)]
			r.messages = append(r.messages, Message{op.subject, op.reply, body[:op.header], body[op.header:]})
		}
		to, end = d, end+op.size
	}
	if to != nil {
		taken := to.take(r.messages, to.behind)
		to.behind = !taken
		if taken {
			r.unread = r.unread[end:]
			return true
		}
	}
	r.owed = end
	return end > 0 || s.opaque.Load()
}

// An operation is a line from the server and, for a message, its body.
type operation struct {
	// size counts all its bytes, and is 0 until the line is whole. Line and header count those of two parts.
	size, line, header int
	// sid is 0 unless it is a message.
	sid            int
	subject, reply []byte
}

// parse reads the first line of text. It returns false if the operation's size cannot be told.
func parse(text []byte) (op operation, known bool) {
	op.line = bytes.IndexByte(text, '\n') + 1
	if op.line == 0 {
		return op, len(text) < longestMessage
	}
	// A message is "MSG subject sid [reply] size" or "HMSG subject sid [reply] headerSize size".
	var fields [6][]byte
	count := split(fields[:], text[:op.line])
	var sizes int
	switch string(fields[0]) {
	case "MSG":
		sizes = 1
	case "HMSG":
		sizes = 2
	case "PING", "PONG", "INFO", "+OK", "-ERR":
		op.size = op.line
		return op, true
	default:
		return op, false
	}
	if count == 4+sizes {
		op.reply = fields[3]
	} else if count != 3+sizes {
		return op, false
	}
	if sizes == 2 {
		op.header = number(fields[count-2])
	}
	body := number(fields[count-1])
	op.subject, op.sid, op.size = fields[1], number(fields[2]), op.line+body+len(lineEnd)
	return op, 0 <= op.header && op.header <= body
}

// split fills fields with the first words of a line that has its end, and counts them all.
func split(fields [][]byte, line []byte) (count int) {
	start := 0
	for i, c := range line {
		if c > ' ' || c != ' ' && c != '\t' && c != '\r' && c != '\n' {
			continue
		}
		if i > start {
			if count < len(fields) {
				fields[count] = line[start:i]
			}
			count++
		}
		start = i + 1
	}
	return count
}

// number returns -1 for anything but up to nine digits.
func number(digits []byte) (value int) {
	for i, c := range digits {
		if c < '0' || c > '9' || i == 9 {
			return -1
		}
		value = 10*value + int(c-'0')
	}
	return value
}
