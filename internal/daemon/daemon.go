// Package daemon is `pulse serve`: it joins pipelines, a NATS server and monitoring into one process.
// It links the embedded server, so only commands import it.
package daemon

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/live"
	"github.com/pulsed/pulsed/internal/monitor"
	"github.com/pulsed/pulsed/internal/natsconn"
	"github.com/pulsed/pulsed/internal/wire"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsdurable"
	"github.com/pulsed/pulsed/stream/natsio"
)

// DefaultStore is the embedded server's folder in durable mode.
const DefaultStore = "pulse-store"

// Pipeline is one model to serve.
type Pipeline struct {
	Name   string
	Model  *pulse.Model
	Inputs []stream.Input
}

// Options mirrors the flags of `pulse serve`.
type Options struct {
	Pipelines []Pipeline
	// In and Out have one prefix for each pipeline, or none.
	In, Out []string
	// Stream gives the limits, workers and pulse of every pipeline.
	Stream stream.Config

	// URL names the server. If it is empty, one is embedded on Listen.
	URL, Listen    string
	Auth           natsconn.Auth
	AllowAnonymous bool

	Durable bool
	// Store gives the partitions, replicas, retention and checkpoint interval.
	Store    natsdurable.Config
	StateDir string

	HTTP string
	// UI adds the live page to HTTP, which then defaults to a free loopback port.
	UI      bool
	UIToken string

	Log *slog.Logger
	// Ready is called once every pipeline is receiving.
	Ready func(description string)
}

// Run serves until ctx ends or a pipeline fails, and then drains them all.
func Run(ctx context.Context, o Options) error {
	paceCollector()
	if err := o.resolvePrefixes(); err != nil {
		return err
	}
	watcher := monitor.New(o.Log)
	site, err := o.openSite(watcher)
	if err != nil {
		return err
	}
	defer site.close()
	conn, where, disconnect, err := o.connect()
	if err != nil {
		return err
	}
	defer disconnect()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var subscribed atomic.Int32
	ready := func() {
		if int(subscribed.Add(1)) == len(o.Pipelines) {
			watcher.SetReady(func() bool { return ctx.Err() == nil && conn.IsConnected() })
			o.Ready(o.describe(where) + site.links)
		}
	}
	runs := make([]func(context.Context) error, len(o.Pipelines))
	shown := make([]live.Pipeline, len(o.Pipelines))
	for i, p := range o.Pipelines {
		shown[i] = live.Pipeline{Name: p.Name, Model: p.Model, Inputs: p.Inputs, In: o.In[i], Out: o.Out[i], Conn: conn, Durable: o.Durable}
		if runs[i], err = o.prepare(i, conn, watcher, &shown[i], ready); err != nil {
			return fault.Wrap(err, fault.BadOption, "%s", p.Name)
		}
	}
	if o.UI {
		site.page.Show(shown...)
	}
	var running sync.WaitGroup
	failures := make([]error, len(runs))
	for i, run := range runs {
		running.Go(func() {
			defer stop()
			failures[i] = run(ctx)
		})
	}
	running.Wait()
	return cmp.Or(failures...)
}

func (o *Options) resolvePrefixes() error {
	for _, side := range []struct {
		prefixes   *[]string
		flag, root string
	}{{&o.In, "--in", wire.DefaultIn}, {&o.Out, "--out", wire.DefaultOut}} {
		switch given := len(*side.prefixes); {
		case given == len(o.Pipelines):
		case given > 0:
			return fault.New(fault.BadOption, "%s is given %d times for %d models; give it once for each", side.flag, given, len(o.Pipelines))
		case len(o.Pipelines) == 1:
			*side.prefixes = []string{side.root}
		default:
			for _, p := range o.Pipelines {
				*side.prefixes = append(*side.prefixes, side.root+"."+p.Name)
			}
		}
	}
	return fault.Wrap(wire.CheckPrefixes(slices.Concat(o.In, o.Out)...), fault.PrefixOverlap, "--in and --out")
}

func (o *Options) connect() (conn *nats.Conn, where string, disconnect func(), err error) {
	if o.URL != "" {
		if conn, err = natsconn.Connect(o.URL, o.Auth, o.Log); err != nil {
			return nil, "", nil, err
		}
		return conn, natsconn.Redact(o.URL), conn.Close, nil
	}
	options := embedded.Options{Listen: o.Listen, Auth: o.Auth, AllowAnonymous: o.AllowAnonymous, Log: o.Log}
	if o.Durable {
		options.StoreDir = cmp.Or(o.StateDir, DefaultStore)
	}
	server, err := embedded.Start(options)
	if err != nil {
		return nil, "", nil, err
	}
	if conn, err = server.Connect(); err != nil {
		server.Stop()
		return nil, "", nil, err
	}
	return conn, server.URL(), func() {
		conn.Close()
		server.Stop()
	}, nil
}

// prepare makes a pipeline's service, and tells watcher and shown where to find what it does.
func (o *Options) prepare(i int, conn *nats.Conn, watcher *monitor.Monitor, shown *live.Pipeline, ready func()) (run func(context.Context) error, err error) {
	p, config := o.Pipelines[i], o.Stream
	metrics := watcher.Pipeline(p.Name, o.In[i])
	config.Inputs, config.Hooks = p.Inputs, metrics.Hooks(p.Model.Hop())
	config.Hooks.Ready = ready
	if o.UI {
		shown.Meter = new(live.Meter)
		config.Hooks.Latency = shown.Meter.Tap(config.Hooks.Latency)
	}
	if o.Durable {
		store := o.Store
		store.Stream, store.In, store.Out, store.Logger = config, o.In[i], o.Out[i], o.Log.With("pipeline", p.Name)
		worker, err := natsdurable.NewWorker(conn, p.Model, store)
		if err != nil {
			return nil, err
		}
		shown.Service = worker
		metrics.WatchLoad(worker.Load)
		metrics.Gauge("pulse_partitions", "Partitions that this worker serves.", func() float64 { return float64(worker.Partitions()) })
		return worker.Run, nil
	}
	if o.StateDir != "" {
		if err := os.MkdirAll(o.StateDir, 0o700); err != nil {
			return nil, fault.Wrap(err, fault.CannotSave, "cannot use --state")
		}
		config.StateFile = filepath.Join(o.StateDir, o.In[i]+".streams")
	}
	transport, err := natsio.NewTransport(conn, o.In[i], o.Out[i])
	if err != nil {
		return nil, err
	}
	service, err := stream.NewService(p.Model, config)
	if err != nil {
		return nil, err
	}
	shown.Service = service
	metrics.WatchLoad(service.Load)
	return func(ctx context.Context) error { return service.Run(ctx, transport) }, wire.CheckRows(p.Model, int(conn.MaxPayload())-wire.HeaderRoom)
}

func (o *Options) describe(where string) string {
	routes := make([]string, len(o.Pipelines))
	for i, p := range o.Pipelines {
		routes[i] = fmt.Sprintf("%s from %s.<id> to %s.<id>.<output>", p.Name, o.In[i], o.Out[i])
	}
	return strings.Join(routes, ", ") + " at " + where
}
