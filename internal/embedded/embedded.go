// Package embedded runs a NATS server inside the process. Only commands and tests import it.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/filelock"
	"github.com/pulsed/pulsed/internal/natsconn"
)

const (
	startTimeout = time.Minute
	// handshakeSeconds suits a small board under load, where the server's default of 2 does not.
	handshakeSeconds = 15
)

// Options sets up a server. The zero value listens on a free loopback port, and is silent.
type Options struct {
	// Listen is host:port. Port 0 picks a free one.
	Listen string
	// MQTT and WebSocket, if set, are the same for such clients. All ports have the same rules of access.
	MQTT, WebSocket string
	// Origins lists the web sites whose pages may use WebSocket, as in https://app.example.com.
	Origins []string
	// Relay, with MQTT, keeps its clients and those of WebSocket waiting until Admit.
	Relay bool
	// StoreDir, if set, turns JetStream on. MQTT needs that, and without it has a folder that Stop removes.
	StoreDir string
	// StoreBytes, if set, bounds what JetStream holds.
	StoreBytes int64
	// Auth is what clients must show. With TLSCA they need a certificate that it signed.
	Auth natsconn.Auth
	// AllowAnonymous permits listening beyond loopback without authentication.
	AllowAnonymous bool
	Log            *slog.Logger
}

// Server is a running server.
type Server struct {
	server  *server.Server
	options Options
	unlock  func()

	mqttURL, webSocketURL string
	relays                []relay
	relaying              sync.WaitGroup
	stopped               context.Context
	stop                  func()
}

// Start returns once the server takes connections.
func Start(options Options) (*Server, error) {
	if options.Listen == "" {
		options.Listen = "127.0.0.1:0"
	}
	if options.Log == nil {
		options.Log = slog.New(slog.DiscardHandler)
	}
	config, err := options.config()
	if err != nil {
		return nil, err
	}
	unlock, err := options.reserve(config)
	if err != nil {
		return nil, err
	}
	s := &Server{options: options, unlock: unlock}
	s.stopped, s.stop = context.WithCancel(context.Background())
	if err := s.claimPorts(config); err != nil {
		s.release()
		return nil, err
	}
	running, err := server.NewServer(config)
	if err != nil {
		s.release()
		return nil, fault.Wrap(err, fault.CannotListen, "cannot set up the embedded NATS server")
	}
	log := &logger{Logger: options.Log, fatal: make(chan string, 1)}
	running.SetLogger(log, false, false)
	running.Start()
	s.server = running
	for start := time.Now(); time.Since(start) < startTimeout; {
		select {
		case reason := <-log.fatal:
			s.Stop()
			return nil, fault.New(fault.CannotListen, "the embedded NATS server cannot start on %s: %s", options.Listen, reason)
		default:
			if running.ReadyForConnections(10 * time.Millisecond) {
				return s, nil
			}
		}
	}
	s.Stop()
	return nil, fault.New(fault.CannotListen, "the embedded NATS server was not ready after %v", startTimeout)
}

// reserve tries the port and locks the store. The server itself would write to its store before it listens.
func (o Options) reserve(config *server.Options) (unlock func(), err error) {
	const advice = "to join a service that runs there, give --nats with its URL; for a separate one, give another --listen"
	unlock, err = o.lockStore(config)
	if errors.Is(err, fault.InUse) {
		return nil, fault.New(fault.InUse, "the store %s is in use by another process; %s and another --state", o.StoreDir, advice)
	}
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", o.Listen)
	if err != nil {
		unlock()
		return nil, fault.New(fault.CannotListen, "the embedded NATS server cannot start (%v); %s, and a --state of its own if it keeps any", err, advice)
	}
	listener.Close()
	return unlock, nil
}

func (o Options) lockStore(config *server.Options) (unlock func(), err error) {
	switch {
	case o.StoreDir != "":
		return filelock.Folder(o.StoreDir)
	case o.MQTT == "":
		return func() {}, nil
	}
	folder, err := os.MkdirTemp("", "pulse-mqtt-")
	config.StoreDir = folder
	return func() { _ = os.RemoveAll(folder) }, fault.Wrap(err, fault.CannotSave, "MQTT needs a folder for its sessions; give --state")
}

func (o Options) config() (config *server.Options, err error) {
	config = &server.Options{NoSigs: true, JetStream: o.StoreDir != "" || o.MQTT != "", StoreDir: o.StoreDir, JetStreamMaxStore: o.StoreBytes}
	config.AuthTimeout, config.TLSTimeout = handshakeSeconds, handshakeSeconds
	// Thousands of streams overflow the cache of subjects, which then costs more than it saves.
	config.NoSublistCache = true
	if err := secure(config, o.Auth); err != nil {
		return nil, err
	}
	config.Host, config.Port, err = o.checkListener(o.Listen, "127.0.0.1:4222", config)
	return config, cmp.Or(err, o.addMQTT(config), o.addWebSocket(config))
}

func secure(config *server.Options, auth natsconn.Auth) (err error) {
	if err := auth.Check(); err != nil {
		return err
	}
	switch {
	case auth.Creds != "":
		return fault.New(fault.BadOption, "the embedded server cannot check --creds; use --nkey, or a server of your own with --nats")
	case auth.NKey != "":
		var client nats.Options
		if option, err := nats.NkeyOptionFromSeed(auth.NKey); err != nil || option(&client) != nil {
			return fault.New(fault.BadOption, "--nkey does not name a readable file with a user's seed")
		}
		config.Nkeys = []*server.NkeyUser{{Nkey: client.Nkey}}
	case auth.Password != "":
		config.Username, config.Password = auth.User, auth.Password
	default:
		config.Authorization = auth.User + auth.Token
	}
	if auth.TLSCert == "" {
		if auth.TLSCA != "" || auth.TLSFirst {
			return fault.New(fault.BadOption, "the embedded server needs --tlscert and --tlskey for TLS")
		}
		return nil
	}
	config.TLS, config.TLSVerify, config.TLSHandshakeFirst = true, auth.TLSCA != "", auth.TLSFirst
	config.TLSConfig, err = server.GenTLSConfig(&server.TLSConfigOpts{CertFile: auth.TLSCert, KeyFile: auth.TLSKey, CaFile: auth.TLSCA, Verify: config.TLSVerify})
	return fault.Wrap(err, fault.BadOption, "cannot use the certificates")
}

// URL returns where clients reach the server.
func (s *Server) URL() string { return s.server.ClientURL() }

// Connect returns a connection that does not pass through the network.
func (s *Server) Connect(extra ...nats.Option) (*nats.Conn, error) {
	auth := s.options.Auth
	auth.TLSCert, auth.TLSKey, auth.TLSCA, auth.TLSFirst = "", "", "", false
	options := []nats.Option{nats.InProcessServer(s.server), nats.Timeout(startTimeout)}
	return natsconn.Connect("", auth, s.options.Log, append(options, extra...)...)
}

// Stop sends clients what is waiting for them, and returns once the server is down.
func (s *Server) Stop() {
	s.server.Shutdown()
	s.server.WaitForShutdown()
	s.release()
}

func (s *Server) release() {
	s.stop()
	for _, r := range s.relays {
		r.listener.Close()
	}
	s.relaying.Wait()
	s.unlock()
}

// logger passes on the server's problems. Its notices are noise, and its traces would hold payloads.
type logger struct {
	*slog.Logger
	fatal chan string
}

func (*logger) Noticef(string, ...any) {}
func (*logger) Debugf(string, ...any)  {}
func (*logger) Tracef(string, ...any)  {}

func (l *logger) Warnf(format string, args ...any) {
	if strings.HasPrefix(format, "Websocket not configured with TLS") { // It is as safe as the other ports, which get no warning.
		return
	}
	l.Warn("embedded NATS server", "detail", fmt.Sprintf(format, args...))
}

func (l *logger) Errorf(format string, args ...any) { l.Warnf(format, args...) }

func (l *logger) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Sprintf(format, args...):
	default:
	}
}
