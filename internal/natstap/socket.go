package natstap

import (
	"bytes"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// queueBytes is how much is queued before it is written unasked.
	queueBytes = 64 << 10
	// writeTimeout is how long a server may take nothing, before the socket counts as broken.
	writeTimeout = 5 * time.Second
)

// A Socket is the client's net.Conn.
type Socket struct {
	net.Conn
	tap *Tap
	// opaque says that the bytes are not NATS's protocol in the clear.
	opaque atomic.Bool
	reader reader

	mu     sync.Mutex
	queued []byte
	closed bool

	// writing is held during a write, and guards the fields below.
	writing  sync.Mutex
	spare    []byte
	greeted  bool
	deadline time.Time
}

// Queue adds a message to those that go out with the next push, or ahead of the client's next write. The caller has
// checked its subject and size. It returns false if the socket takes no more, and an error if messages were lost.
func (s *Socket) Queue(subject, header, data []byte) (taken bool, err error) {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return false, nil
	}
	s.queued = appendPublish(s.queued, subject, header, data)
	full := len(s.queued) >= queueBytes
	s.mu.Unlock()
	if full {
		err = s.push()
	}
	return true, err
}

func appendPublish(dst, subject, header, data []byte) []byte {
	if len(header) == 0 {
		dst = append(append(dst, "PUB "...), subject...)
	} else {
		dst = append(append(dst, "HPUB "...), subject...)
		dst = strconv.AppendInt(append(dst, ' '), int64(len(header)), 10)
	}
	dst = strconv.AppendInt(append(dst, ' '), int64(len(header)+len(data)), 10)
	dst = append(append(dst, lineEnd...), header...)
	return append(append(dst, data...), lineEnd...)
}

func (s *Socket) push() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	return s.writeQueued()
}

func (s *Socket) writeQueued() error {
	s.mu.Lock()
	s.queued, s.spare = s.spare[:0], s.queued
	s.mu.Unlock()
	if len(s.spare) == 0 {
		return nil
	}
	_, err := s.write(s.spare)
	if cap(s.spare) > 4*queueBytes {
		s.spare = nil
	}
	return err
}

// Write is the client's. It writes only whole operations, so messages may go in between.
func (s *Socket) Write(data []byte) (int, error) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if !s.greeted && !bytes.HasPrefix(data, []byte("CONNECT ")) { // It begins a handshake of TLS or WebSocket.
		s.opaque.Store(true)
	}
	s.greeted = true
	if err := s.writeQueued(); err != nil {
		return 0, err
	}
	return s.write(data)
}

// write closes the socket if it fails, since a message may have been cut short. The client then reconnects.
func (s *Socket) write(data []byte) (int, error) {
	if now := time.Now(); s.deadline.Sub(now) < writeTimeout { // Each new deadline moves a timer, so one lasts a while.
		s.deadline = now.Add(writeTimeout + time.Second)
		_ = s.Conn.SetWriteDeadline(s.deadline) // It fails only if the write will.
	}
	n, err := s.Conn.Write(data)
	if err != nil {
		s.Close()
	}
	return n, err
}

// SetWriteDeadline does nothing, since the client's deadlines would disturb the tap's own writes.
func (s *Socket) SetWriteDeadline(time.Time) error { return nil }

// SetDeadline sets that of reads.
func (s *Socket) SetDeadline(deadline time.Time) error { return s.SetReadDeadline(deadline) }

// Close implements net.Conn.
func (s *Socket) Close() error {
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	return s.Conn.Close()
}
