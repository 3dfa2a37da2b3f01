package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pulsed/pulsed/bench"
	"github.com/pulsed/pulsed/internal/daemon"
	"github.com/pulsed/pulsed/internal/embedded"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/natsload"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/pipeline"
	"github.com/pulsed/pulsed/stream/signal"
)

// serveVariable tells a copy of this command to be the service, at the URL that it holds.
const serveVariable = "PULSE_BENCH_SERVE"

type natsOptions struct {
	on, durable bool
	peer        string
	surge       int
	limit       time.Duration
}

func (n *natsOptions) register(flags *pflag.FlagSet) {
	flags.BoolVar(&n.on, "nats", false, "measure real-time streams through a NATS server and a service; without --streams, search for the most that it holds")
	flags.BoolVar(&n.durable, "durable", false, "with --nats, serve in durable mode")
	flags.StringVar(&n.peer, "peer", "", "with --nats, also measure the service that this `COMMAND` starts, given the server's URL")
	flags.IntVar(&n.surge, "surge", 0, "with --nats and --streams, add `N` streams for the duration, and time the recovery")
	flags.DurationVar(&n.limit, "p99", 0, "with --nats, the latency to stay under (default 10ms, or 50ms with --durable)")
}

// A natsReport is a run, a surge, or the run at a capacity that was searched for.
type natsReport struct {
	Model    string `json:"model"`
	Service  string `json:"service"`
	Kernels  string `json:"kernels"`
	Capacity *int   `json:"capacity,omitempty"`
	natsload.Result
	Surge *natsload.Surge `json:"surge,omitempty"`
	// ServiceCPU and OtherCPU, which is the server's and the load's, are for one chunk.
	ServiceCPU time.Duration `json:"service_cpu_ns"`
	OtherCPU   time.Duration `json:"other_cpu_ns"`
	PeakBytes  uint64        `json:"service_peak_bytes"`
}

// A natsBench measures services one after another, each against a server of its own.
type natsBench struct {
	*options
	command  *cobra.Command
	pipeline *pipeline.Pipeline
	load     natsload.Load
}

func (o *options) runNATS(command *cobra.Command, p *pipeline.Pipeline, played bench.Signal) (err error) {
	if url := os.Getenv(serveVariable); url != "" {
		return o.nats.serve(command.Context(), p, url)
	}
	b := &natsBench{options: o, command: command, pipeline: p, load: natsload.Load{Duration: o.span.Duration, Acknowledged: o.nats.durable}}
	if b.load.Source, err = natsSource(p, played, o.pulses); err != nil {
		return err
	}
	if !command.Flags().Changed("duration") {
		b.load.Duration = 5 * time.Second
	}
	if o.nats.limit == 0 {
		o.nats.limit = map[bool]time.Duration{false: 10 * time.Millisecond, true: 50 * time.Millisecond}[o.nats.durable]
	}
	if o.nats.surge < 0 || o.nats.surge > 0 && !command.Flags().Changed("streams") || o.nats.durable && o.nats.peer != "" || b.load.Duration < 2*b.load.Period {
		return fault.New(fault.BadOption, "--surge needs --streams, --peer excludes --durable, and --duration must span two pulses")
	}
	self, err := os.Executable()
	if err != nil {
		return fault.Wrap(err, fault.Internal, "cannot find this command, to start it as the service")
	}
	name := map[bool]string{false: "core", true: "durable"}[o.nats.durable]
	err = b.measureService(name, func(url string) *exec.Cmd {
		service := exec.Command(self, os.Args[1:]...)
		service.Env = append(os.Environ(), serveVariable+"="+url)
		return service
	})
	if words := strings.Fields(o.nats.peer); err == nil && len(words) > 0 {
		err = b.measureService("peer", func(url string) *exec.Cmd { return exec.Command(words[0], append(words[1:], url)...) })
	}
	return err
}

// serve is `pulse serve` with its defaults, until the parent closes standard input.
func (n *natsOptions) serve(ctx context.Context, p *pipeline.Pipeline, url string) error {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(0)
	}()
	return daemon.Run(ctx, daemon.Options{
		Pipelines: []daemon.Pipeline{{Name: p.Name, Model: p.Model, Inputs: p.Inputs}}, URL: url, Durable: n.durable,
		Log: slog.New(slog.DiscardHandler), Ready: func(string) { fmt.Println("ready") },
	})
}

func natsSource(p *pipeline.Pipeline, played bench.Signal, pulses []int) (source natsload.Source, err error) {
	inputs, outputs := p.Model.Inputs(), p.Model.Outputs()
	timed := slices.IndexFunc(outputs, func(port pulse.Port) bool { return port.Type != pulse.Events && port.Ready(1<<30) > 1 })
	if len(inputs) > 1 || inputs[0].Type != pulse.Float32 || p.Inputs[0].Rate == 0 || timed < 0 || len(pulses) > 1 {
		return source, fault.New(fault.BadOption, "--nats needs one --pulse, and a model with one float input whose rate is known (see --rate) and an output of rows")
	}
	source = natsload.Source{Rows: append(pulses, p.Model.Hop())[0], Output: outputs[timed]}
	source.Period = time.Duration(source.Rows) * time.Second / time.Duration(p.Inputs[0].Rate)
	size := source.Rows * inputs[0].Width()
	samples := slices.Repeat(played[0].Floats, size/len(played[0].Floats)+1)
	for chunk := range slices.Chunk(samples[:len(samples)/size*size], size) {
		data := signal.AppendF32LE(nil, chunk)
		if p.Inputs[0].Audio {
			data, _ = signal.AppendS16LE(nil, chunk)
		}
		source.Chunks = append(source.Chunks, data)
	}
	return source, nil
}

func (b *natsBench) measureService(name string, command func(url string) *exec.Cmd) (err error) {
	var options embedded.Options
	if b.nats.durable {
		if options.StoreDir, err = os.MkdirTemp("", "pulse-bench"); err != nil {
			return fault.Wrap(err, fault.CannotSave, "cannot make a folder for JetStream")
		}
		defer os.RemoveAll(options.StoreDir)
	}
	server, err := embedded.Start(options)
	if err != nil {
		return err
	}
	defer server.Stop()
	b.load.URL = server.URL()
	started := command(server.URL())
	started.Stderr = b.command.ErrOrStderr()
	service, err := natsload.Start(started)
	if err != nil {
		return err
	}
	defer service.Stop()

	if !b.command.Flags().Changed("streams") {
		return b.search(name, service)
	}
	for _, streams := range b.streams {
		report, err := b.trial(name, service, streams, 0)
		if err != nil {
			return err
		}
		report.print(b.command.OutOrStdout(), b.json)
	}
	return nil
}

func (b *natsBench) search(name string, service *natsload.Process) error {
	best := natsReport{Model: b.pipeline.Name, Service: name, Kernels: b.pipeline.Model.Kernels()}
	capacity, err := natsload.Capacity(stream.DefaultLimits().Streams, func(streams int) (bool, error) {
		report, err := b.trial(name, service, streams, b.nats.limit)
		if err != nil {
			return false, err
		}
		if report.print(b.command.ErrOrStderr(), false); report.Holds(b.nats.limit) {
			best = report
		}
		return report.Holds(b.nats.limit), nil
	})
	if err == nil {
		best.Capacity = &capacity
		best.print(b.command.OutOrStdout(), b.json)
	}
	return err
}

func (b *natsBench) trial(name string, service *natsload.Process, streams int, giveUpAt time.Duration) (report natsReport, err error) {
	report = natsReport{Model: b.pipeline.Name, Service: name, Kernels: b.pipeline.Model.Kernels()}
	load, before := b.load, service.Usage()
	load.Streams, load.GiveUpAt = streams, giveUpAt
	var surge natsload.Surge
	if b.nats.surge > 0 {
		surge, err = load.Surge(b.command.Context(), b.nats.surge, b.nats.limit)
		report.Result, report.Surge = surge.Steady, &surge
	} else {
		report.Result, err = load.Run(b.command.Context())
	}
	after, chunks := service.Usage(), time.Duration(max(report.Chunks+surge.Extra.Chunks, 1))
	report.ServiceCPU, report.OtherCPU, report.PeakBytes = (after.Service-before.Service)/chunks, (after.Self-before.Self)/chunks, after.PeakBytes
	return report, err
}

func (r natsReport) print(out io.Writer, asJSON bool) {
	if asJSON {
		_ = json.NewEncoder(out).Encode(r) // It holds only text and integers.
		return
	}
	if r.Capacity != nil {
		fmt.Fprintf(out, "%s, %s: capacity %d streams\n", r.Model, r.Service, *r.Capacity)
	}
	fmt.Fprintf(out, "%-7s %s; CPU per chunk %.0f µs, and %.0f µs in server and load; peak %d MB\n",
		r.Service, describeRun(r.Result), r.ServiceCPU.Seconds()*1e6, r.OtherCPU.Seconds()*1e6, r.PeakBytes/1e6)
	if r.Surge != nil {
		recovery := "never on time again"
		if r.Surge.Recovery >= 0 {
			recovery = fmt.Sprintf("on time again %.2f s after it", r.Surge.Recovery.Seconds())
		}
		fmt.Fprintf(out, "surge   %s; %s\n", describeRun(r.Surge.Extra), recovery)
	}
}

func describeRun(r natsload.Result) string {
	text := fmt.Sprintf("%5d streams: p50 %.2f ms, p99 %.2f ms, max %.1f ms", r.Streams, r.P50.Seconds()*1e3, r.P99.Seconds()*1e3, r.Max.Seconds()*1e3)
	if r.Gaps+r.Refusals+r.Unaccounted > 0 {
		text += fmt.Sprintf(", %d gaps, %d refusals, %d streams with unexplained loss", r.Gaps, r.Refusals, r.Unaccounted)
	}
	if r.GaveUp {
		text += ", stopped early"
	}
	return text
}
