package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/cmd/internal/daemon/monitor"
	"github.com/pulsed/pulsed/cmd/internal/live"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsdurable"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/signal"
	"github.com/pulsed/pulsed/stream/tuning"
	"github.com/pulsed/pulsed/stream/wire"
)

// served is one pipeline, or one partition of it, with its core service or durable worker.
type served struct {
	live.Pipeline
	metrics  monitor.Pipeline
	config   stream.Config
	settings *settingsFile // nil without --settings

	run         func(context.Context) error
	problem     func() error
	setSettings func(context.Context, tuning.Table) error
}

// newServed needs no connection, so that the counters exist while the server is awaited.
func (o *Options) newServed(i int, in string, watcher *monitor.Monitor) *served {
	p := o.Pipelines[i]
	s := &served{
		Pipeline: live.Pipeline{
			Name: p.Name, Model: p.Model, Inputs: p.Inputs, Outputs: p.Outputs, Served: p.Served,
			In: in, Out: o.Out[i], Durable: o.Durable, StandingBy: func() bool { return false },
		},
		metrics: watcher.Pipeline(p.Name, in), config: o.Stream,
	}
	s.config.Inputs, s.config.Hooks, s.config.Logger = p.Inputs, s.metrics.Hooks(p.Model.Hop()), o.Log.With("pipeline", p.Name)
	s.config.Outputs, s.config.Limits = p.Served, o.partitionLimits()
	if accept, err := signal.ParseAccept(s.config.Accept); err == nil && !accept.JSON && !p.givesSound() && slices.ContainsFunc(o.Pipelines, Pipeline.givesSound) {
		s.config.Accept = "" // It is meant for the other pipelines, and could clip a fast sensor's rows.
	}
	return s
}

func (p Pipeline) givesSound() bool {
	return slices.ContainsFunc(p.Served, func(out stream.Output) bool { return out.Audio })
}

func (o *Options) prepare(s *served, conn *nats.Conn, ready func()) error {
	s.Conn, s.config.Hooks.Ready = conn, ready
	prepare := o.prepareCore
	if o.Durable {
		prepare = o.prepareDurable
	}
	if err := prepare(s); err != nil {
		return err
	}
	s.metrics.Flag("pulse_ready", "1 while the pipeline can do its work.", func() bool { return s.check() == nil })
	return nil
}

func (o *Options) prepareDurable(s *served) error {
	store := o.Store
	store.Stream, store.In, store.Out, store.Logger = s.config, s.In, s.Out, s.config.Logger
	worker, err := natsdurable.NewWorker(s.Conn, s.Model, store)
	if err != nil {
		return err
	}
	s.Service, s.problem, s.setSettings = worker, worker.Problem, worker.SetSettings
	s.run = func(ctx context.Context) error { return o.withStoreFolder(worker.Run(ctx)) }
	s.metrics.WatchLoad(worker.Load)
	s.metrics.Gauge("pulse_partitions", "In durable mode, the partitions that this worker serves.", func() float64 { return float64(worker.Partitions()) })
	return nil
}

// withStoreFolder says where a store that does not fit lies, since the user may not know that an earlier service left one.
func (o *Options) withStoreFolder(err error) error {
	if o.URL != "" || !errors.Is(err, fault.OtherStore) {
		return err
	}
	return fault.New(fault.OtherStore, "%s. That store is the folder %s; for a new one, name another with --state",
		fault.Text(err), o.embeddedOptions().StoreDir)
}

func (o *Options) prepareCore(s *served) error {
	if o.StateDir != "" {
		s.config.StateFile = o.stateFile(s.In)
	}
	transport, err := natsio.NewTransport(s.Conn, s.In, s.Out)
	if err != nil {
		return err
	}
	service, err := stream.NewService(s.Model, s.config)
	if err != nil {
		return err
	}
	// A reconnect may lead to a server with a lower limit.
	rowsFit := func() error { return wire.CheckRows(s.Model, int(s.Conn.MaxPayload())-wire.HeaderRoom) }
	s.Service, s.StandingBy = service, service.StandingBy
	s.run = func(ctx context.Context) error { return service.Run(ctx, transport) }
	s.setSettings = func(_ context.Context, table tuning.Table) error { return service.SetSettings(table) }
	s.problem = func() error {
		if err := service.Problem(); err != nil {
			return err
		}
		return rowsFit()
	}
	s.metrics.WatchLoad(service.Load)
	s.metrics.Flag("pulse_standby", "In core mode, 1 while another service has the streams.", service.StandingBy)
	return rowsFit()
}

func (s *served) check() error {
	if !s.Conn.IsConnected() {
		return fault.New(fault.Disconnected, "the connection to NATS is lost")
	}
	return s.problem()
}

func firstProblem(ctx context.Context, all []*served) error {
	if ctx.Err() != nil {
		return errors.New("stopping")
	}
	for _, s := range all {
		if err := s.check(); err != nil {
			return fault.Wrap(err, fault.Internal, "%s", s.Name)
		}
	}
	return nil
}

func (o *Options) describe(where string) string {
	routes := make([]string, len(o.Pipelines))
	for i, p := range o.Pipelines {
		routes[i] = fmt.Sprintf("%s from %s to %s.<id>.<output>", p.Name, wire.DescribeIn(o.In[i]), o.Out[i])
	}
	return strings.Join(routes, ", ") + " at " + where + o.describePartitions()
}

func describeStandbys(all []*served) (text string) {
	for _, s := range all {
		if words := "; " + s.Name + " stands by"; s.StandingBy() && !strings.HasSuffix(text, words) {
			text += words
		}
	}
	return text
}
