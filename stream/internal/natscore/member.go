package natscore

import (
	"cmp"
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/natstap"
	"github.com/pulsed/pulsed/stream/internal/custody"
	"github.com/pulsed/pulsed/stream/wire"
)

const (
	// FlushTimeout bounds each wait for the server.
	FlushTimeout = 10 * time.Second
	// inboxMessages is what the client may hold ahead of the service's own queues.
	inboxMessages = 1 << 17
)

// Config says where a service works.
type Config struct {
	// Gate is what the service publishes its results through.
	Gate    *Gate
	In, Out string
	// Ready is called once, when the service has become the owner or stands by.
	Ready func()
	// Deliver is called with each input message that is this service's to run.
	Deliver func(*nats.Msg)
	// DeliverRaw is called in its place for most input, if the connection has a tap.
	DeliverRaw func(*natstap.Message)
}

// A member is one service among those with the same prefixes. All its fields belong to the goroutine of
// Serve, which other goroutines reach through post.
type member struct {
	Config
	conn    *nats.Conn
	streams custody.Streams
	// bursts is nil without a service, and so is tap.
	bursts custody.Bursts
	tap    *natstap.Tap
	log    *slog.Logger
	id     string
	// subjects are those of the input.
	subjects []string

	// inbox takes every subscription, so that input and notes keep the order in which the server sent them.
	inbox  chan *nats.Msg
	events chan func()
	closed chan struct{}
	tasks  sync.WaitGroup

	intake   intake
	shortcut shortcut
	health   health
	probes   probes
	link     link
	rounds   rounds
	election election
	sharing  sharing
	handover *handover

	busy           bool // the streams are being moved, and decisions wait
	stopping, done bool
	failure        error
}

// Serve takes part in the election, and delivers input while it is the owner. When ctx ends it hands the
// streams over, or else has the service finish them. It returns early only if the subscription is
// denied from the start, or the connection is closed.
func Serve(ctx context.Context, config Config) error {
	streams := custody.From(ctx)
	m := &member{
		Config: config, conn: config.Gate.conn, streams: streams, log: streams.Logger(), id: rand.Text(),
		inbox: make(chan *nats.Msg, inboxMessages), events: make(chan func()), closed: make(chan struct{}),
	}
	m.subjects = wire.Subscriptions(m.In, streams.SeveralInputs())
	m.intake = intake{mode: keeping, shortcut: &m.shortcut}
	m.bursts, _ = streams.(custody.Bursts)
	if tap := natstap.Of(m.conn); tap != nil && m.bursts != nil {
		m.tap = tap
		m.bursts.PushWith(m.Gate.useTap(tap))
	}
	m.link = newLink(m.In, m.Out, m.id)
	m.election = election{role: starting, started: time.Now(), holds: streams.Any(), peers: map[string]*peer{}}
	defer m.close()
	m.watchErrors()
	m.watchEvents(ctx)
	if err := m.subscribeFirst(); err != nil {
		return err
	}
	m.openLink()
	m.startRound()
	m.after(settleTime, func() { m.afterRound(func() { m.election.settled = true }) })

	for !m.done {
		select {
		case msg := <-m.inbox:
			m.takeFrom(msg)
		case event := <-m.events:
			m.takeWaiting() // What arrived before an event comes before it.
			if !m.done {
				event()
				m.decide()
			}
		}
	}
	return m.failure
}

func (m *member) takeWaiting() {
	if len(m.inbox) > 0 {
		m.takeFrom(<-m.inbox)
	}
}

// takeFrom takes a message, and those that wait behind it.
func (m *member) takeFrom(msg *nats.Msg) {
	for waiting := len(m.inbox); msg != nil; {
		if m.bursts != nil && !m.done && m.isInput(msg) {
			msg, waiting = m.takeBurst(msg, waiting)
			continue
		}
		m.take(msg)
		msg = nil
		if waiting > 0 {
			msg, waiting = <-m.inbox, waiting-1
		}
	}
}

// takeBurst takes input up to the first note among so many that wait. It returns that note, if any, and how many are left.
func (m *member) takeBurst(msg *nats.Msg, waiting int) (note *nats.Msg, left int) {
	m.bursts.Burst(false, func() {
		for m.takeInput(msg); waiting > 0 && note == nil; waiting-- {
			if next := <-m.inbox; m.isInput(next) {
				m.takeInput(next)
			} else {
				note = next
			}
		}
	})
	return note, waiting
}

func (m *member) isInput(msg *nats.Msg) bool { return slices.Contains(m.subjects, msg.Sub.Subject) }

func (m *member) take(msg *nats.Msg) {
	switch {
	case m.done:
	case m.isInput(msg):
		m.takeInput(msg)
	default:
		m.takeNote(msg)
		m.decide()
	}
}

// watchEvents posts the clock's ticks, the connection's changes and the end of ctx.
func (m *member) watchEvents(ctx context.Context) {
	statuses := m.conn.StatusChanged(nats.CONNECTED, nats.RECONNECTING, nats.CLOSED)
	m.tasks.Go(func() {
		defer m.conn.RemoveStatusListener(statuses)
		ticker := time.NewTicker(beatInterval)
		defer ticker.Stop()
		for stop := ctx.Done(); ; {
			select {
			case <-m.closed:
				return
			case <-ticker.C:
				m.post(m.tick)
			case <-statuses:
				m.post(m.checkConnection)
			case <-stop:
				// The round brings in the input that the server has, and word of any other service.
				stop = nil
				m.post(func() { m.afterRound(func() { m.stopping = true }) })
			}
		}
	})
}

func (m *member) tick() {
	m.checkConnection()
	if m.rounds.current != nil {
		m.rounds.current.ticks++
		m.beat()
	} else if m.conn.IsConnected() {
		m.retryInput()
		m.retryResults()
		m.retryLink()
		m.startRound()
	}
	m.sharePending()
	m.tickHandover()
}

// checkConnection puts the owner in doubt when it is cut off, since another may take its place.
func (m *member) checkConnection() {
	reconnects := m.conn.Stats().Reconnects
	switch {
	case m.conn.IsClosed():
		m.done = true
		m.failure = fault.Wrap(cmp.Or(m.conn.LastError(), nats.ErrConnectionClosed), fault.Disconnected, "the connection to NATS was closed")
	case !m.conn.IsConnected():
		m.Gate.hold()
	case reconnects != m.rounds.reconnects:
		m.Gate.hold()
		m.rounds.reconnects, m.rounds.reconnected, m.health.subscribedRound = reconnects, time.Now(), m.rounds.count
		m.election.awaitPeers(m.rounds.count)
		m.link.retryAt = m.rounds.count + unconfirmedRounds
		m.beat()
		m.after(answerTime, func() { m.afterRound(func() {}) })
	}
}

// post runs an event on the member's goroutine, and reports whether that was still there.
func (m *member) post(event func()) bool {
	select {
	case m.events <- event:
		return true
	case <-m.closed:
		return false
	}
}

func (m *member) after(wait time.Duration, event func()) {
	time.AfterFunc(wait, func() { m.post(event) })
}

// move runs slow work on the streams while the heartbeat goes on.
func (m *member) move(work, then func()) {
	m.busy = true
	m.report()
	m.tasks.Go(func() {
		work()
		m.post(func() {
			m.busy = false
			then()
		})
	})
}

// leave finishes the streams that no other service takes, and says goodbye.
func (m *member) leave() {
	e := &m.election
	m.intake.ignore()
	m.unsubscribeInput()
	if e.role == owner {
		e.role = leaving
	}
	m.move(m.streams.Finish, func() {
		if m.rival() != nil {
			m.dropResults()
		}
		m.releaseResults(forever)
		m.send(m.link.all, note{Kind: goodbye, Role: e.role}, nil)
		if m.conn.IsConnected() {
			_ = m.conn.FlushTimeout(beatInterval) // If the goodbye is lost, the others wait as after a crash.
		}
		m.done = true
	})
}

func (m *member) close() {
	close(m.closed)
	m.shortcut.set(false)
	m.tasks.Wait()
	m.unsubscribeInput()
	m.closeLink()
	m.streams.Share(nil)
	m.releaseResults(forever)
}
