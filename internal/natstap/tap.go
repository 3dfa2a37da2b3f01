// Package natstap gives a service's input and results a short way past the NATS client, which spends
// more on a message than a small model does: it allocates each one, and a map for its headers.
//
// A tap sits between the client and its socket. It takes the messages of chosen subscriptions out of what is
// read, and puts messages in among what is written. The client still does all else: it connects,
// authenticates, subscribes and reconnects. Under TLS or WebSocket a tap can read nothing, and stays out of the way.
package natstap

import (
	"net"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"
)

// A Tap belongs to one connection, and follows it from socket to socket.
type Tap struct {
	options   *nats.Options
	inProcess nats.InProcessConnProvider
	socket    atomic.Pointer[Socket]

	mu         sync.Mutex
	diversions atomic.Pointer[[]*diversion]
}

// Install is an option of nats.Connect that gives the connection a tap. It must follow nats.InProcessServer.
func Install(options *nats.Options) error {
	t := &Tap{options: options, inProcess: options.InProcessServer}
	t.diversions.Store(new([]*diversion))
	options.CustomDialer = t
	if t.inProcess != nil {
		options.InProcessServer = t
	}
	return nil
}

// Of returns a connection's tap, or nil.
func Of(conn *nats.Conn) *Tap {
	t, _ := conn.Opts.CustomDialer.(*Tap)
	return t
}

// Dial implements nats.CustomDialer.
func (t *Tap) Dial(network, address string) (net.Conn, error) {
	return t.wrap(net.DialTimeout(network, address, t.options.Timeout))
}

// InProcessConn implements nats.InProcessConnProvider.
func (t *Tap) InProcessConn() (net.Conn, error) { return t.wrap(t.inProcess.InProcessConn()) }

func (t *Tap) wrap(conn net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	socket := &Socket{Conn: quieten(conn), tap: t}
	if former := t.socket.Swap(socket); former != nil {
		former.Close() // The client leaves it open if its handshake failed, and nothing would push what it took.
	}
	return socket, nil
}

// A Message lies in the tap's buffer. Header is the whole block, from "NATS/1.0" on, or empty.
type Message struct{ Subject, Reply, Header, Data []byte }

// A Taker is offered messages that arrived together, on the goroutine that reads the connection. They are valid
// only during the call. If it returns false, they go to the client. With behind, some have gone there since it last
// returned true, and may still wait in the subscriptions.
type Taker func(messages []Message, behind bool) bool

type diversion struct {
	sids   []int
	take   Taker
	behind bool
}

// Divert offers the messages of some subscriptions to take, until stop is called. Very long ones go to the client.
func (t *Tap) Divert(subs []*nats.Subscription, take Taker) (stop func()) {
	d := &diversion{take: take, behind: true}
	for _, sub := range subs {
		// The client does not export the number by which the server names a subscription.
		d.sids = append(d.sids, int(reflect.ValueOf(sub).Elem().FieldByName("sid").Int()))
	}
	t.change(func(all []*diversion) []*diversion { return append(all, d) })
	return func() {
		t.change(func(all []*diversion) []*diversion {
			return slices.DeleteFunc(all, func(other *diversion) bool { return other == d })
		})
	}
}

func (t *Tap) change(edit func([]*diversion) []*diversion) {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := edit(slices.Clone(*t.diversions.Load()))
	t.diversions.Store(&all)
}

func (t *Tap) diversionOf(sid int) *diversion {
	for _, d := range *t.diversions.Load() {
		if slices.Contains(d.sids, sid) {
			return d
		}
	}
	return nil
}

// Drained returns the socket, if what is queued on it would follow all that the client has published. Otherwise it returns nil.
func (t *Tap) Drained(conn *nats.Conn) *Socket {
	socket := t.socket.Load() // If the client moves on to another meanwhile, this one takes nothing.
	if socket.opaque.Load() || !conn.IsConnected() || !conn.HeadersSupported() {
		return nil
	}
	if waiting, err := conn.Buffered(); waiting > 0 || err != nil {
		return nil
	}
	return socket
}

// Push writes the messages that are queued.
func (t *Tap) Push() error { return t.socket.Load().push() }
