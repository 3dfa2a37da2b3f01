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
	"github.com/pulsed/pulsed/internal/natstap"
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

	tap atomic.Pointer[natstap.Tap]
	// switching guards socket, which is nil while a result may still wait in the client, where a later one would overtake it.
	switching sync.Mutex
	socket    *natstap.Socket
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
	g.noteUse()
	if g.isOpen() {
		return g.send(msg)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.isOpen() {
		return g.send(msg)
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

func (g *Gate) noteUse() {
	if !g.used.Load() {
		g.used.Store(true)
	}
}

func (g *Gate) send(msg *nats.Msg) error {
	if g.tap.Load() != nil {
		g.switching.Lock()
		defer g.switching.Unlock()
		g.socket = nil
	}
	return g.conn.PublishMsg(msg)
}

// useTap lets results go by Socket, and returns what must follow each batch of them.
func (g *Gate) useTap(tap *natstap.Tap) (push func() error) {
	g.tap.Store(tap)
	return func() error { return fault.Wrap(tap.Push(), fault.Disconnected, "cannot publish results") }
}

// Socket returns where the service may queue its next result, in place of calling Publish, or nil.
func (g *Gate) Socket() *natstap.Socket {
	tap := g.tap.Load()
	if tap == nil || !g.isOpen() {
		return nil
	}
	g.noteUse()
	g.switching.Lock()
	defer g.switching.Unlock()
	if g.socket == nil {
		g.socket = tap.Drained(g.conn)
	}
	return g.socket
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
		if err := m.Gate.send(msg); err != nil {
			m.streams.Unsent(fault.Wrap(err, fault.Disconnected, "cannot publish on %s", msg.Subject))
		}
	})
}

func (m *member) dropResults() {
	m.Gate.empty(0, func(*nats.Msg) { m.streams.Unsent(errReplaced) })
}
