// Package natsconn connects to NATS as the commands do: for good, with coded errors, and with no
// secret in any message.
package natsconn

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/logonce"
)

const (
	firstRetry   = 50 * time.Millisecond
	slowestRetry = 4 * time.Second
	pingInterval = 5 * time.Second
	writeTimeout = 5 * time.Second
)

// Auth holds credentials and certificates. Creds, NKey and the TLS fields name files.
type Auth struct {
	User, Password, Token  string
	Creds, NKey            string
	TLSCert, TLSKey, TLSCA string
	TLSFirst               bool
}

// Connect fails at once if no server takes the connection. After that it reconnects for ever, with back-off.
func Connect(urls string, auth Auth, log *slog.Logger, extra ...nats.Option) (*nats.Conn, error) {
	if err := checkURLs(urls); err != nil {
		return nil, err
	}
	options, err := auth.options()
	if err != nil {
		return nil, err
	}
	var problems logonce.Filter
	seldom := &rate.Sometimes{First: 10, Interval: time.Second} // A client can make each differ, by its subject.
	options = append(options,
		nats.Name("pulse"), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.CustomReconnectDelay(backOff),
		nats.PingInterval(pingInterval), nats.FlusherTimeout(writeTimeout), nats.ReconnectOnFlusherError(), nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { log.Warn("disconnected from NATS", "error", err) }),
		nats.ReconnectHandler(func(conn *nats.Conn) { log.Info("reconnected to NATS", "server", conn.ConnectedAddr()) }),
		nats.ReconnectErrHandler(func(_ *nats.Conn, err error) {
			if cause := describe(err, Redact(urls)); problems.IsNews(string(fault.CodeOf(cause, ""))) {
				log.Warn("cannot reconnect to NATS yet", "error", cause)
			}
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if problems.IsNews(err.Error()) {
				seldom.Do(func() { log.Warn("NATS reports a problem", "error", err) })
			}
		}),
	)
	conn, err := nats.Connect(urls, append(options, extra...)...)
	if err != nil {
		return nil, describe(err, Redact(urls))
	}
	return conn, nil
}

// Await is Connect for a server that may be late: it tries until one answers, or ctx ends. It calls
// waiting with the first failure. A server that answers with a refusal is an error at once.
func Await(ctx context.Context, urls string, auth Auth, log *slog.Logger, waiting func(error), extra ...nats.Option) (*nats.Conn, error) {
	for attempts := 0; ; attempts++ {
		conn, err := Connect(urls, auth, log, extra...)
		if !errors.Is(err, fault.Unreachable) {
			return conn, err
		}
		if attempts == 0 {
			waiting(err)
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(backOff(attempts)):
		}
	}
}

// backOff doubles the wait, with jitter, so that a fleet does not come back all at once.
func backOff(attempts int) time.Duration {
	wait := min(firstRetry<<min(attempts, 10), slowestRetry)
	return wait/2 + rand.N(wait/2)
}

// Check returns an error if the fields do not go together, or a file with a secret is missing.
func (a Auth) Check() error {
	ways := 0
	for _, given := range []string{a.User, a.Token, a.Creds, a.NKey} {
		if given != "" {
			ways++
		}
	}
	switch {
	case ways > 1:
		return fault.New(fault.BadOption, "give only one of --user, --token, --creds and --nkey")
	case a.Password != "" && a.User == "":
		return fault.New(fault.BadOption, "--password needs --user")
	case (a.TLSCert == "") != (a.TLSKey == ""):
		return fault.New(fault.BadOption, "--tlscert and --tlskey go together")
	}
	for _, file := range [][2]string{{"--creds", a.Creds}, {"--nkey", a.NKey}, {"--tlskey", a.TLSKey}} {
		if _, err := os.Stat(file[1]); file[1] != "" && err != nil {
			return unusableFile(file[0])
		}
	}
	return nil
}

func (a Auth) options() (options []nats.Option, err error) {
	if err := a.Check(); err != nil {
		return nil, err
	}
	switch {
	case a.User != "" && a.Password == "": // The NATS tools take a lone user for a token.
		options = append(options, nats.Token(a.User))
	case a.User != "":
		options = append(options, nats.UserInfo(a.User, a.Password))
	case a.Token != "":
		options = append(options, nats.Token(a.Token))
	case a.Creds != "":
		options = append(options, nats.UserCredentials(a.Creds))
	case a.NKey != "":
		option, err := nats.NkeyOptionFromSeed(a.NKey)
		if err != nil {
			return nil, unusableFile("--nkey")
		}
		options = append(options, option)
	}
	if a.TLSCert != "" {
		options = append(options, nats.ClientCert(a.TLSCert, a.TLSKey))
	}
	if a.TLSCA != "" {
		options = append(options, nats.RootCAs(a.TLSCA))
	}
	if a.TLSFirst {
		options = append(options, nats.TLSHandshakeFirst())
	}
	for _, option := range options {
		if err := option(&nats.Options{}); err != nil {
			return nil, fault.Wrap(err, fault.BadOption, "cannot use the credentials or certificates")
		}
	}
	return options, nil
}

// unusableFile leaves out the flag's value, which may be a secret given in place of a file's name.
func unusableFile(flag string) error {
	return fault.New(fault.BadOption, "%s does not name a readable file of that kind", flag)
}

// checkURLs stands in for the client's own complaint, which would quote a password.
func checkURLs(urls string) error {
	for text := range strings.SplitSeq(urls, ",") {
		text = strings.TrimSpace(text)
		if !strings.Contains(text, "://") {
			text = "nats://" + text
		}
		if u, err := url.Parse(text); err != nil || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			return fault.New(fault.BadOption, "%q is not a list of URLs such as nats://host:4222; percent-encode any password in it", Redact(urls))
		}
	}
	return nil
}

// Redact removes everything that may be a user, a password or a token.
func Redact(urls string) string {
	if at := strings.LastIndex(urls, "@"); at >= 0 {
		return "***" + urls[at:]
	}
	return urls
}

func describe(err error, where string) error {
	_, unverified := errors.AsType[*tls.CertificateVerificationError](err)
	network, _ := errors.AsType[*net.OpError](err)
	_, unresolved := errors.AsType[*net.DNSError](err)
	text := strings.ToLower(err.Error()) // A server's refusal and a TLS alert arrive only as text.
	switch {
	case unresolved || network != nil && network.Op == "dial": // Its text holds the host's name, which may be any word.
	case unverified:
		return fault.Wrap(err, fault.Untrusted, "the certificate of %s is not trusted; name its authority with --tlsca", where)
	case errors.Is(err, nats.ErrTLS) || strings.Contains(text, "tls") || strings.Contains(text, "secure connection"):
		return fault.Wrap(err, fault.Untrusted, "TLS with %s failed; check --tlscert, --tlskey and --tlsca", where)
	case strings.Contains(text, "authorization") || strings.Contains(text, "authentication") || strings.Contains(text, "nkey") || strings.Contains(text, "jwt"):
		return fault.Wrap(err, fault.Unauthorized, "%s refuses the credentials; check --user, --password, --token, --creds or --nkey", where)
	}
	return fault.Wrap(err, fault.Unreachable, "cannot reach a NATS server at %s; check that one runs there", where)
}
