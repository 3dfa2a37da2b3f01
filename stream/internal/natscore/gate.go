package natscore

import (
	"bytes"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/internal/fault"
)

const (
	forever = time.Duration(math.MaxInt64)
	// waitingBytes bounds the results that wait for the lease.
	waitingBytes = 64 << 20
)

var (
	errReplaced = fault.New(fault.Disconnected, "another service took over the streams while this one was frozen or cut off")
	errGateFull = fault.New(fault.Disconnected, "too many results are waiting for NATS to answer")
)

// A Gate publishes results while its service is sure to be the owner. Once the lease has run out they
// wait, to be sent if the service still is the owner, and dropped if it is not.
type Gate struct {
	conn *nats.Conn
	// Times count from born, on the monotonic clock, so that an atomic can hold one.
	born      time.Time
	openUntil atomic.Int64
	used      atomic.Bool

	mu      sync.Mutex
	waiting []*nats.Msg
	bytes   int
}

// NewGate returns an open gate.
func NewGate(conn *nats.Conn) *Gate {
	g := &Gate{conn: conn, born: time.Now()}
	g.openUntil.Store(int64(forever))
	return g
}

func (g *Gate) now() time.Duration { return time.Since(g.born) }

func (g *Gate) isOpen() bool { return int64(g.now()) < g.openUntil.Load() }

// Publish sends a message, or keeps a copy of it.
func (g *Gate) Publish(msg *nats.Msg) error {
	if !g.used.Load() {
		g.used.Store(true)
	}
	if g.isOpen() {
		return g.conn.PublishMsg(msg)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.isOpen() {
		return g.conn.PublishMsg(msg)
	}
	if g.bytes > waitingBytes {
		return errGateFull
	}
	kept := &nats.Msg{Subject: msg.Subject, Header: nats.Header{}, Data: bytes.Clone(msg.Data)}
	for key, values := range msg.Header {
		kept.Header[key] = slices.Clone(values)
	}
	g.waiting, g.bytes = append(g.waiting, kept), g.bytes+messageBytes+len(msg.Data)
	return nil
}

func (g *Gate) hold() { g.openUntil.Store(0) }

// empty passes each waiting message to handle, and then opens the gate until the given time.
func (g *Gate) empty(until time.Duration, handle func(*nats.Msg)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, msg := range g.waiting {
		handle(msg)
	}
	g.waiting, g.bytes = nil, 0
	g.openUntil.Store(int64(until))
}

func (m *member) releaseResults(until time.Duration) {
	m.Gate.empty(until, func(msg *nats.Msg) {
		if err := m.conn.PublishMsg(msg); err != nil {
			m.streams.Unsent(fault.Wrap(err, fault.Disconnected, "cannot publish on %s", msg.Subject))
		}
	})
}

func (m *member) dropResults() {
	m.Gate.empty(0, func(*nats.Msg) { m.streams.Unsent(errReplaced) })
}
