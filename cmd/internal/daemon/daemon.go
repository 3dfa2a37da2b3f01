// Package daemon is `pulse serve`: it joins pipelines, a NATS server and monitoring into one process.
// It links the embedded server, so only commands import it.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/pulsed/pulsed/cmd/internal/daemon/monitor"
	"github.com/pulsed/pulsed/cmd/internal/offline"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/filelock"
	"github.com/pulsed/pulsed/internal/natsconn"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsdurable"
	"github.com/pulsed/pulsed/stream/pipeline"
	"github.com/pulsed/pulsed/stream/wire"
)

// DefaultStore is the embedded server's folder in durable mode.
const DefaultStore = "pulse-store"

// Pipeline is one model to serve.
type Pipeline struct {
	Name   string
	Model  *pulse.Model
	Inputs []stream.Input
	Served []stream.Output
	// Outputs tells the live page where rows lie in time, and what their values are called.
	Outputs []offline.Signal
}

// Options mirrors the flags of `pulse serve`.
type Options struct {
	Pipelines []Pipeline
	// In and Out have one entry for each pipeline, or none. In may have patterns in place of prefixes.
	In, Out []string
	// Settings has the path of a table for each pipeline, or none. A path may be empty.
	Settings []string
	// Stream gives the limits, workers, pulse and checkpoint interval of every pipeline.
	Stream stream.Config

	// URL names the server. If it is empty, one is embedded on Listen.
	URL, Listen    string
	Auth           natsconn.Auth
	AllowAnonymous bool
	// MQTT and WebSocket are further addresses of the embedded server. Origins may use the second.
	MQTT, WebSocket string
	Origins         []string
	// AwaitNATS waits for the server at URL, in place of failing if none answers.
	AwaitNATS bool

	Durable bool
	// Store gives the replicas, retention and checkpoint interval, and in either mode the partitions.
	Store    natsdurable.Config
	StateDir string

	HTTP string
	// UI adds the live page to HTTP, which then defaults to FirstPagePort on loopback.
	UI      bool
	UIToken string
	// Trial, if set, lets the page feed a stream of its own. See live.New.
	Trial http.Handler

	Log *slog.Logger
	// Ready is called once every pipeline is receiving or stands by.
	Ready func(description string)
}

// Add adds a pipeline to those that are served. Set UI first.
func (o *Options) Add(loaded *pipeline.Pipeline) {
	p := Pipeline{Name: loaded.Name, Model: loaded.Model, Inputs: loaded.Inputs, Served: loaded.ServedOutputs()}
	if o.UI {
		p.Outputs = offline.Outputs(loaded)
	}
	o.Pipelines = append(o.Pipelines, p)
}

// Run serves until ctx ends or a pipeline fails, and then drains them all.
func Run(ctx context.Context, o Options) error {
	paceCollector()
	if err := o.resolvePrefixes(); err != nil {
		return err
	}
	if err := o.checkPartitions(); err != nil {
		return err
	}
	watcher := monitor.New(o.Log)
	site, err := o.openSite(watcher)
	if err != nil {
		return err
	}
	defer site.close()
	if o.StateDir != "" && !o.Durable {
		unlock, err := filelock.Folder(o.StateDir)
		if err != nil {
			return fault.Wrap(err, fault.CannotSave, "give each process a --state folder of its own")
		}
		defer unlock()
		o.warnOfOtherStates()
	}
	if o.StateDir != "" && o.Durable && o.URL != "" { // This is no error, since the systemd unit gives --state in either mode.
		o.Log.Info("--state is not used, since with --durable the NATS server holds the state")
	}
	var all []*served
	for i := range o.Pipelines {
		var services partitioned
		for _, in := range o.partitionIns(o.In[i]) {
			services = append(services, o.newServed(i, in, watcher))
		}
		if o.UI {
			services.tap()
		}
		all = append(all, services...)
	}
	if err := o.openSettings(all); err != nil {
		return err
	}
	link, err := o.connect(ctx, watcher, len(all))
	if errors.Is(err, context.Canceled) {
		return nil
	}
	if err != nil {
		return err
	}
	defer link.close()
	strays, err := o.watchStrays(link.conns[0])
	if err != nil {
		return err
	}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var subscribed atomic.Int32
	ready := func() {
		if int(subscribed.Add(1)) == len(all) {
			link.admit(func() error { return settle(link.conns[0], all) })
			o.Ready(o.describe(link.where) + site.links + describeStandbys(all))
		}
	}
	for i, s := range all {
		if err := o.prepare(s, link.conns[i], ready); err != nil {
			return fault.Wrap(err, fault.BadOption, "%s", s.Name)
		}
	}
	watcher.SetProblem(func() error { return cmp.Or(firstProblem(ctx, all), strays()) })
	if o.UI {
		site.page.Show(o.shown(all, strays)...)
	}
	var running sync.WaitGroup
	failures := make([]error, len(all))
	for i, s := range all {
		running.Go(func() {
			defer stop()
			failures[i] = s.run(ctx)
		})
		if s.settings != nil {
			running.Go(func() { s.settings.watch(ctx, s.setSettings) })
		}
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
	o.In = slices.Clone(o.In)
	for i, in := range o.In {
		o.In[i] = wire.CleanIn(in)
	}
	return fault.Wrap(wire.CheckSubjects(o.In, o.Out), fault.PrefixOverlap, "--in and --out")
}
