package jslog

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/naming"
)

// The server's error codes that the client library has no name for.
const (
	AccountFull    jetstream.ErrorCode = 10002
	NoPeers        jetstream.ErrorCode = 10005
	ServerFull     jetstream.ErrorCode = 10023
	TooManyStreams jetstream.ErrorCode = 10027
	NoRoom         jetstream.ErrorCode = 10047
	InvalidStream  jetstream.ErrorCode = 10052
	SubjectsTaken  jetstream.ErrorCode = 10065
	NotClustered   jetstream.ErrorCode = 10074
	NotStored      jetstream.ErrorCode = 10077
	WrongSequence  jetstream.ErrorCode = 10164
	BatchesOff     jetstream.ErrorCode = 10174
	BatchTooLarge  jetstream.ErrorCode = 10199
)

// StepDown begins the request that moves a stream's leader. A store works where it is denied.
const StepDown = "STREAM.LEADER.STEPDOWN."

// Connect returns the JetStream of a domain, or that of the connection's own server if domain is empty.
func Connect(conn *nats.Conn, domain string, options ...jetstream.JetStreamOpt) (jetstream.JetStream, error) {
	if domain == "" {
		return jetstream.New(conn, options...)
	}
	if !naming.Literal(domain) {
		return nil, fault.New(fault.BadOption, "%.80q cannot be a JetStream domain; use one word, with no dot or wildcard", domain)
	}
	return jetstream.NewWithDomain(conn, domain, options...)
}

// Refusal returns the code with which the server refused a request, or 0 if it did not.
func Refusal(err error) jetstream.ErrorCode {
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		return refusal.ErrorCode
	}
	return 0
}

// Explain gives the error of a JetStream call a code and a remedy, where it knows the cause.
func Explain(conn *nats.Conn, err error) error {
	if err == nil || fault.CodeOf(err, "") != "" {
		return err
	}
	// A denied request merely goes unanswered. The denial arrives apart from it.
	if denial := conn.LastError(); Unanswered(err) && isNeeded(conn, denial) {
		return fault.Wrap(denial, fault.Unauthorized, `the server denies a subject that durable mode needs (see "Permissions" in docs/durable.md)`)
	}
	switch code := Refusal(err); {
	case code == AccountFull:
		return fault.Wrap(err, fault.StoreFull, "the account's JetStream storage is full; raise its max_file, or free some")
	case code == ServerFull:
		return fault.Wrap(err, fault.StoreFull, "the server's JetStream storage is full; raise its max_file_store, or free some")
	case NoRoomFor(err):
		return fault.Wrap(err, fault.StoreFull, "JetStream cannot set aside room for the store; lower --max-store, or raise the account's max_file or the server's max_file_store")
	case code == NotStored && strings.Contains(err.Error(), "maximum bytes"):
		return fault.Wrap(err, fault.StoreFull, "the store is full; start or add workers, or raise --max-store")
	case code == jetstream.JSErrCodeMaximumConsumersLimit:
		return fault.Wrap(err, fault.NoJetStream, "JetStream allows too few consumers; raise the account's max_consumers to one for each partition, and to one for each reader")
	case code == TooManyStreams:
		return fault.Wrap(err, fault.NoJetStream, "the account allows too few JetStream streams; raise its max_streams")
	case code == SubjectsTaken:
		return fault.Wrap(err, fault.PrefixOverlap, "another JetStream stream stores the input's subjects; choose another --in, or the --out of the service that has them")
	case code == NoPeers:
		return fault.Wrap(err, fault.NoJetStream, "too few servers can hold the store; start them, or lower --replicas")
	case code == NotClustered:
		return fault.Wrap(err, fault.NoJetStream, "the server is not in a cluster; leave --replicas out")
	case code == jetstream.JSErrCodeJetStreamNotEnabledForAccount:
		return fault.Wrap(err, fault.NoJetStream, "JetStream is off for this account; turn it on, or give --js-domain if it lies behind a leaf node")
	case code == jetstream.JSErrCodeJetStreamNotEnabled:
		return fault.Wrap(err, fault.NoJetStream, "no JetStream answers; start the server with -js, or check --js-domain if it lies behind a leaf node")
	}
	return err
}

// isNeeded reports whether an error denies a subject that a store cannot do without. It needs neither
// the moving of leaders nor the live page's subscriptions to results, which share its connection.
func isNeeded(conn *nats.Conn, denial error) bool {
	if !errors.Is(denial, nats.ErrPermissionViolation) {
		return false
	}
	_, subject, isSubscription := strings.Cut(denial.Error(), `Subscription to "`)
	if !isSubscription {
		return !strings.Contains(denial.Error(), StepDown)
	}
	return strings.HasPrefix(subject, "_PULSE.") || strings.HasPrefix(subject, cmp.Or(conn.Opts.InboxPrefix, nats.InboxPrefix))
}

// NoRoomFor reports whether a stream was refused because its max_bytes cannot be set aside.
func NoRoomFor(err error) bool {
	code := Refusal(err)
	return code == NoRoom || code == NoPeers && strings.Contains(err.Error(), "insufficient storage")
}

// Unanswered reports whether a request ran out of time.
func Unanswered(err error) bool {
	return errors.Is(err, context.DeadlineExceeded) || errors.Is(err, nats.ErrTimeout) || errors.Is(err, jetstream.ErrAsyncPublishTimeout)
}
