package natscore

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/internal/custody"
	"github.com/pulsed/pulsed/stream/wire"
)

const (
	// lateTicks is how long a flush may take before the server counts as silent.
	lateTicks = 8
	// unconfirmedRounds is how long a refusal of a subscription may take. The server confirms none.
	unconfirmedRounds = 2
)

var (
	errDisconnected = fault.New(fault.Disconnected, "the connection to NATS is lost; it is tried again and again")
	errUnanswered   = fault.New(fault.Disconnected, "the NATS server does not answer")

	// A server names what it denies only in the text of an error.
	denial = regexp.MustCompile(`for (Subscription to|Publish to|Publish with Reply of) "(.*?)"`)
	// wrapping keeps two services that start on one connection from replacing each other's handler.
	wrapping sync.Mutex
)

// health is whether a service can hear and be heard.
type health struct {
	// deaf says why input does not arrive, and mute why results do not.
	deaf, mute error
	unfitSince int
	unanswered bool

	// subscribedRound is when the server was last sent the subscription, and retried says that it has not refused it.
	subscribedRound int
	retried         bool

	reported custody.Condition
	logged   string
}

func (h *health) fit() bool { return h.deaf == nil && h.mute == nil }

func (h *health) unfitRounds(now int) int {
	if h.fit() {
		return 0
	}
	return now - h.unfitSince
}

func (m *member) becomeUnfit(problem *error, cause error) {
	if m.health.fit() {
		m.health.unfitSince = m.rounds.count
	}
	*problem = cmp.Or(*problem, cause)
}

// watchErrors hears of denials, which a server reports out of band. Errors that are not this service's
// go on to the handler that the connection had.
func (m *member) watchErrors() {
	wrapping.Lock()
	defer wrapping.Unlock()
	next := m.conn.ErrorHandler()
	m.conn.SetErrorHandler(func(conn *nats.Conn, sub *nats.Subscription, err error) {
		event, shared := m.eventFor(err)
		handled := event != nil && m.post(event)
		if (!handled || shared) && next != nil {
			next(conn, sub, err)
		}
	})
}

// eventFor returns what to do about an error, if anything, and whether it may concern others too. It
// runs on the client's goroutine, and so reads only fields that never change.
func (m *member) eventFor(err error) (event func(), shared bool) {
	if errors.Is(err, nats.ErrMaxSubscriptionsExceeded) {
		return func() { m.takeSubscriptionLimit(err) }, true
	}
	action, subject := denied(err)
	afterPrefix, isOutput := strings.CutPrefix(subject, m.Out+".")
	switch {
	case action == "Subscription to" && slices.Contains(m.subjects, subject):
		return m.takeDeniedInput, false
	case m.link.includes(subject):
		return func() {
			m.link.denied = m.link.denied || action == "Subscription to" && subject == m.link.all
		}, false
	case action == "Publish to" && isOutput && strings.Count(afterPrefix, ".") == wire.Words(m.In):
		return func() { m.takeDeniedResult(subject) }, false
	case subject == probeReply+"."+m.id:
		return m.takeAllowedProbe, false
	}
	return nil, false
}

func denied(err error) (action, subject string) {
	if !errors.Is(err, nats.ErrPermissionViolation) {
		return "", ""
	}
	if match := denial.FindStringSubmatch(err.Error()); match != nil {
		return match[1], match[2]
	}
	return "", ""
}

func (m *member) subscribeInput() error {
	m.unsubscribeInput()
	for _, subject := range m.subjects {
		sub, err := m.conn.ChanSubscribe(subject, m.inbox)
		if err != nil {
			return err
		}
		m.intake.subs = append(m.intake.subs, sub)
	}
	if m.tap != nil {
		m.shortcut.remove = m.tap.Divert(m.intake.subs, m.takeShortcut)
	}
	return nil
}

func (m *member) unsubscribeInput() {
	if m.shortcut.remove != nil {
		m.shortcut.remove()
	}
	for _, sub := range m.intake.subs {
		_ = sub.Unsubscribe() // It fails only if the connection has closed.
	}
	m.intake.subs = nil
}

func (m *member) inputSubjects() string { return strings.Join(m.subjects, " and ") }

// subscribeFirst returns once the server has had the subscription.
func (m *member) subscribeFirst() error {
	before := m.conn.LastError()
	m.rounds.reconnects = m.conn.Stats().Reconnects
	err := m.subscribeInput()
	if err == nil {
		err = m.conn.FlushTimeout(FlushTimeout)
	}
	if err != nil {
		return fault.Wrap(err, fault.Disconnected, "cannot subscribe to %s", m.inputSubjects())
	}
	last := m.conn.LastError()
	if _, subject := denied(last); slices.Contains(m.subjects, subject) && !errors.Is(last, before) {
		return m.deniedInput()
	}
	if !errors.Is(last, nats.ErrMaxSubscriptionsExceeded) {
		m.health.subscribedRound = -unconfirmedRounds
	}
	return nil
}

func (m *member) deniedInput() error {
	return fault.New(fault.Unauthorized, "the server denies the permission to subscribe to %s, so no input arrives", m.inputSubjects())
}

func (m *member) takeDeniedInput() {
	if m.election.role == starting {
		m.done, m.failure = true, m.deniedInput()
		return
	}
	m.health.retried = false
	m.becomeUnfit(&m.health.deaf, m.deniedInput())
}

// takeSubscriptionLimit puts input before the link. The server does not say which subscription it
// refused, so any that is new may be the one.
func (m *member) takeSubscriptionLimit(err error) {
	m.closeLink()
	m.link.denied, m.link.worked = true, false
	if m.rounds.count-m.health.subscribedRound < unconfirmedRounds {
		m.health.retried = false
		m.becomeUnfit(&m.health.deaf, fault.Wrap(err, fault.Unauthorized, "the server refuses the subscription to %s", m.inputSubjects()))
	}
}

// retryInput subscribes again, since a server that has removed a subscription never brings it back.
func (m *member) retryInput() {
	switch h := &m.health; {
	case h.deaf == nil || m.intake.subs == nil:
	case !h.retried:
		h.retried, h.subscribedRound = m.subscribeInput() == nil, m.rounds.count
	case m.rounds.count-h.subscribedRound >= unconfirmedRounds:
		h.deaf = nil
	}
}

func (m *member) problem() error {
	switch r := m.rounds.current; {
	case !m.conn.IsConnected():
		return errDisconnected
	case m.health.unanswered || r != nil && r.ticks >= lateTicks:
		return errUnanswered
	case m.election.durable:
		return fault.New(fault.PrefixOverlap, "a durable service publishes under %q, so this one stays out; give it another output prefix, or restart it once the durable one is gone for good", m.Out)
	}
	return cmp.Or(m.health.deaf, m.health.mute, m.linkProblem())
}

// report tells the service of a change, and logs each cause once. A lost connection is for its maker to log.
func (m *member) report() {
	h := &m.health
	now := custody.Condition{Problem: m.problem(), Deaf: h.deaf != nil || m.intake.mode != delivering || !m.Gate.isOpen()}
	if now.Deaf != h.reported.Deaf || text(now.Problem) != text(h.reported.Problem) {
		h.reported = now
		m.streams.Report(now)
	}
	if text(now.Problem) == h.logged || errors.Is(now.Problem, errDisconnected) {
		return
	}
	h.logged = text(now.Problem)
	if now.Problem != nil {
		m.log.Error("not ready", "code", string(fault.CodeOf(now.Problem, fault.Internal)), "reason", h.logged)
	} else {
		m.log.Info("ready again")
	}
}

func text(err error) string {
	if err == nil {
		return ""
	}
	return fault.Text(err)
}
