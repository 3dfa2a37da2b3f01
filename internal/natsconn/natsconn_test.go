package natsconn_test

import (
	"errors"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/natsconn"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
)

type auth = natsconn.Auth

// Every password and token here holds this word.
const secret = "hunter2"

// discreetLog fails the test if a secret is written to it.
func discreetLog(t *testing.T) *slog.Logger {
	path := fileWith(t, nil)
	file := must(os.OpenFile(path, os.O_WRONLY, 0))
	t.Cleanup(func() {
		require.NoError(t, file.Close())
		assert.NotContains(t, string(must(os.ReadFile(path))), secret)
	})
	return slog.New(slog.NewTextHandler(file, &slog.HandlerOptions{Level: slog.LevelDebug}))
}

func admits(t *testing.T, url string, a auth) {
	t.Helper()
	conn, err := natsconn.Connect(url, a, discreetLog(t), nats.Timeout(servicetest.Patience))
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.FlushTimeout(servicetest.Patience))
	assert.Negative(t, conn.Opts.MaxReconnect, "it must reconnect for ever")
}

func refuses(t *testing.T, code fault.Code, url string, a auth, options ...nats.Option) {
	t.Helper()
	_, err := natsconn.Connect(url, a, discreetLog(t), append(options, nats.Timeout(servicetest.Patience))...)
	require.ErrorIs(t, err, code)
	for ; err != nil; err = errors.Unwrap(err) {
		assert.NotContains(t, err.Error(), secret)
	}
}

// guarded starts an embedded server, and checks that its own service gets in.
func guarded(t *testing.T, a auth) (url string) {
	server := servicetest.Server(t, embedded.Options{Auth: a, Log: discreetLog(t)})
	conn, err := server.Connect()
	require.NoError(t, err)
	conn.Close()
	return server.URL()
}

func TestUserAndPassword(t *testing.T) {
	url := guarded(t, auth{User: "ann", Password: secret})
	admits(t, url, auth{User: "ann", Password: secret})
	admits(t, strings.Replace(url, "//", "//ann:"+secret+"@", 1), auth{})
	refuses(t, fault.Unauthorized, url, auth{})
	refuses(t, fault.Unauthorized, url, auth{User: "ann", Password: secret + "x"})
	refuses(t, fault.Unauthorized, strings.Replace(url, "//", "//bob:"+secret+"@", 1), auth{})
	refuses(t, fault.BadOption, strings.Replace(url, "//", "//ann:"+secret+"%/@", 1), auth{})
}

func TestToken(t *testing.T) {
	url := guarded(t, auth{Token: secret})
	admits(t, url, auth{Token: secret})
	admits(t, url, auth{User: secret})
	refuses(t, fault.Unauthorized, url, auth{Token: secret + "x"})
	refuses(t, fault.Unauthorized, strings.Replace(url, "//", "//"+secret+"x@", 1), auth{})
	refuses(t, fault.BadOption, url, auth{Token: secret, User: "ann"})
}

func TestNKey(t *testing.T) {
	seed := fileWith(t, userSeed())
	url := guarded(t, auth{NKey: seed})
	admits(t, url, auth{NKey: seed})
	refuses(t, fault.Unauthorized, url, auth{NKey: fileWith(t, userSeed())})
	refuses(t, fault.BadOption, url, auth{NKey: fileWith(t, []byte(secret))})
	refuses(t, fault.BadOption, url, auth{NKey: "SU" + secret})
}

func TestCredentialsFile(t *testing.T) {
	account := must(nkeys.CreateAccount())
	url := operatorServer(t, account)
	admits(t, url, auth{Creds: credentials(t, account)})
	refuses(t, fault.Unauthorized, url, auth{Creds: credentials(t, must(nkeys.CreateAccount()))})
	refuses(t, fault.Unauthorized, url, auth{Creds: fileWith(t, []byte(secret))})
	refuses(t, fault.BadOption, url, auth{Creds: secret})
}

func TestTLS(t *testing.T) {
	cert, key := certificate(t)
	other, _ := certificate(t)
	for _, first := range []bool{false, true} {
		url := guarded(t, auth{TLSCert: cert, TLSKey: key, TLSFirst: first})
		admits(t, url, auth{TLSCA: cert, TLSFirst: first})
		refuses(t, fault.Untrusted, url, auth{TLSCA: other, TLSFirst: first})
		refuses(t, fault.Untrusted, url, auth{TLSFirst: first})
	}
	plain := guarded(t, auth{})
	refuses(t, fault.Untrusted, plain, auth{TLSCA: cert})
	refuses(t, fault.BadOption, plain, auth{TLSCert: cert})
	refuses(t, fault.BadOption, plain, auth{TLSCert: cert, TLSKey: "-----BEGIN PRIVATE KEY-----\n" + secret})
}

func TestMutualTLS(t *testing.T) {
	serverCert, serverKey := certificate(t)
	clientCert, clientKey := certificate(t)
	url := guarded(t, auth{TLSCert: serverCert, TLSKey: serverKey, TLSCA: clientCert})
	admits(t, url, auth{TLSCA: serverCert, TLSCert: clientCert, TLSKey: clientKey})
	refuses(t, fault.Untrusted, url, auth{TLSCA: serverCert})
	refuses(t, fault.Untrusted, url, auth{TLSCA: serverCert, TLSCert: serverCert, TLSKey: serverKey})
}

// A failingDialer touches no network.
type failingDialer struct{ err error }

func (d failingDialer) Dial(string, string) (net.Conn, error) {
	return nil, &net.OpError{Op: "dial", Net: "tcp", Err: d.err}
}

func TestUnreachableServer(t *testing.T) {
	for _, cause := range []error{errors.New("connection refused"), &net.DNSError{Err: "no such host", Name: "tls.invalid"}} {
		refuses(t, fault.Unreachable, "nats://ann:"+secret+"@tls.invalid", auth{}, nats.SkipHostLookup(), nats.SetCustomDialer(failingDialer{cause}))
	}
}
