package natsio_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http/httptest"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/natstap"
	"github.com/pulsed/pulsed/internal/testkit/servicetest"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/signal"
)

func secureServer(t *testing.T, handshakeFirst bool) (url string, trust nats.Option) {
	site := httptest.NewTLSServer(nil) // It only lends its certificate.
	site.Close()
	secure, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: -1, NoSigs: true, TLSTimeout: 60, TLSHandshakeFirst: handshakeFirst,
		TLSConfig: &tls.Config{Certificates: site.TLS.Certificates},
	})
	require.NoError(t, err)
	secure.Start()
	t.Cleanup(secure.Shutdown)
	require.True(t, secure.ReadyForConnections(servicetest.Patience))
	roots := x509.NewCertPool()
	roots.AddCert(site.Certificate())
	return secure.ClientURL(), func(o *nats.Options) error {
		o.Secure, o.TLSConfig, o.TLSHandshakeFirst = true, &tls.Config{RootCAs: roots}, handshakeFirst
		return nil
	}
}

// The messages have no offsets, and every tenth is too long for the tap, so any that overtook another would show.
func TestEveryKindOfConnectionKeepsTheOrder(t *testing.T) {
	type ends struct{ service, client *nats.Conn }
	connect := func(t *testing.T, url string, options ...nats.Option) ends {
		return ends{servicetest.Connect(t, url, append(options, natstap.Install)...), servicetest.Connect(t, url, options...)}
	}
	for name, kind := range map[string]struct {
		tapped bool
		open   func(t *testing.T) ends
	}{
		"plain": {true, func(t *testing.T) ends { return connect(t, servicetest.Server(t, embedded.Options{}).URL()) }},
		"in the process": {true, func(t *testing.T) ends {
			inside := servicetest.Server(t, embedded.Options{})
			conn, err := inside.Connect(natstap.Install)
			require.NoError(t, err)
			t.Cleanup(conn.Close)
			return ends{conn, servicetest.Connect(t, inside.URL())}
		}},
		"no tap": {false, func(t *testing.T) ends {
			url := servicetest.Server(t, embedded.Options{}).URL()
			return ends{servicetest.Connect(t, url), servicetest.Connect(t, url)}
		}},
		"WebSocket": {false, func(t *testing.T) ends {
			return connect(t, servicetest.Server(t, embedded.Options{WebSocket: "127.0.0.1:0"}).WebSocketURL())
		}},
		"TLS": {false, func(t *testing.T) ends {
			url, trust := secureServer(t, false)
			return connect(t, url, trust)
		}},
		"TLS first": {false, func(t *testing.T) ends {
			url, trust := secureServer(t, true)
			return connect(t, url, trust)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const messages = 30
			conns, model := kind.open(t), servicetest.Meter(1)
			transport, err := natsio.NewTransport(conns.service, "", "")
			require.NoError(t, err)
			servicetest.Start(t, func(ctx context.Context, ready func()) error {
				limits := stream.Limits{Lag: -1, Idle: servicetest.Patience}
				service, err := stream.NewService(model, stream.Config{Inputs: servicetest.Audio(), Limits: limits, Hooks: stream.Hooks{Ready: ready}})
				if err != nil {
					return err
				}
				return service.Run(ctx, transport)
			})
			reader := servicetest.Reader(t, conns.client, natsio.ReaderConfig{})
			var sent []byte
			for i := range messages {
				data := servicetest.Noise(uint64(i), 40)
				if i%10 == 5 {
					data = servicetest.Noise(uint64(i), 70_000)
				}
				sent = append(sent, data...)
				require.NoError(t, conns.client.Publish("signal.a", data))
			}
			require.NoError(t, conns.client.PublishMsg(&nats.Msg{Subject: "signal.a", Header: nats.Header{end: {"1"}}}))
			heard := servicetest.ReadEnds(t, reader, 1)["a"]
			assert.Equal(t, servicetest.Run(model, servicetest.Decode(signal.S16LE, sent), true), heard.Values)

			// Heartbeats are far smaller than what the tap spares the client.
			const short = 100_000
			before := conns.service.Stats()
			require.NoError(t, conns.client.PublishMsg(&nats.Msg{Subject: "signal.b", Header: nats.Header{end: {"1"}}, Data: make([]byte, short)}))
			rows := len(servicetest.ReadEnds(t, reader, 1)["b"].Values)
			after := conns.service.Stats()
			assert.Equal(t, kind.tapped, after.InBytes-before.InBytes < short, "input")
			assert.Equal(t, kind.tapped, after.OutBytes-before.OutBytes < uint64(4*rows), "results")
		})
	}
}
