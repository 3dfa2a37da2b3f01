package main

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"github.com/pulsed/pulsed/internal/natsconn"
)

const (
	clientURLUsage = "the server's `URL` (default $NATS_URL, or else " + nats.DefaultURL + ")"
	domainUsage    = "with --durable, the JetStream `DOMAIN`, if the store lies behind a leaf node"
	// serviceTimeout is how long a client waits for a service that does not answer. A hand-over is far shorter.
	serviceTimeout = 5 * time.Second
)

// connectClient connects pub or sub. They try subjects that they can do without, and fail with a
// message of their own if they need one, so a denial is no warning.
func (f *natsFlags) connectClient(log *slog.Logger) (*nats.Conn, error) {
	seldom := &rate.Sometimes{Interval: time.Second}
	report := nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
		if errors.Is(err, nats.ErrPermissionViolation) {
			log.Debug("NATS denies a subject", "error", err)
		} else {
			seldom.Do(func() { log.Warn("NATS reports a problem", "error", err) })
		}
	})
	// With no echo, a pub is not the one who answers its own claim to an id.
	return natsconn.Connect(cmp.Or(f.url, os.Getenv("NATS_URL"), nats.DefaultURL), f.credentials(), log, report, nats.NoEcho())
}
