package daemon

import (
	"context"

	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/cmd/internal/daemon/monitor"
	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/natsconn"
	"github.com/pulsed/pulsed/internal/natstap"
)

// A link is the connections to a server, which may be embedded.
type link struct {
	// conns has one for each service, though they may be the same.
	conns []*nats.Conn
	where string
	// admit is as for embedded.Server.
	admit      func(settle func() error)
	stopServer func()
}

func (o *Options) connect(ctx context.Context, watcher *monitor.Monitor, services int) (*link, error) {
	var options []nats.Option
	if !o.Durable {
		options = append(options, natstap.Install)
	}
	l := &link{where: natsconn.Redact(o.URL), admit: func(func() error) {}, stopServer: func() {}}
	first := func() (*nats.Conn, error) { return o.dial(ctx, watcher, options) }
	further := func() (*nats.Conn, error) { return natsconn.Connect(o.URL, o.Auth, o.Log, options...) }
	if o.URL == "" {
		server, err := o.startServer()
		if err != nil {
			return nil, err
		}
		l.where, l.admit, l.stopServer = describeServer(server), server.Admit, server.Stop
		first = func() (*nats.Conn, error) { return server.Connect(options...) }
		further = first
	}
	conn, err := first()
	if err != nil {
		l.close()
		return nil, err
	}
	l.conns = append(l.conns, conn)
	// With a connection each, a flood for one core service does not stand in front of another's input.
	for !o.Durable && len(l.conns) < services {
		conn, err := further()
		if err != nil {
			o.Log.Warn("the NATS server takes no more connections, so services share those that it took", "connections", len(l.conns), "error", err)
			break
		}
		l.conns = append(l.conns, conn)
	}
	for i := 0; len(l.conns) < services; i++ {
		l.conns = append(l.conns, l.conns[i])
	}
	return l, nil
}

func (o *Options) dial(ctx context.Context, watcher *monitor.Monitor, options []nats.Option) (*nats.Conn, error) {
	if !o.AwaitNATS {
		return natsconn.Connect(o.URL, o.Auth, o.Log, options...)
	}
	return natsconn.Await(ctx, o.URL, o.Auth, o.Log, func(err error) {
		o.Log.Warn("waiting for NATS", "error", err)
		watcher.SetProblem(func() error { return fault.New(fault.Unreachable, "waiting for a NATS server to answer") })
	}, options...)
}

func (o *Options) startServer() (*embedded.Server, error) {
	server, err := embedded.Start(o.embeddedOptions())
	if err != nil {
		return nil, err
	}
	for _, mapping := range o.mappings() {
		if err := server.Map(mapping.From, mapping.To); err != nil {
			server.Stop()
			return nil, err
		}
	}
	return server, nil
}

func (l *link) close() {
	for _, conn := range l.conns {
		conn.Close()
	}
	l.stopServer()
}
