// Command pulse-bench measures the latency and throughput of a streaming model.
package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/pulsed/pulsed/bench"
	"github.com/pulsed/pulsed/cmd/internal/cli"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/pipeline"
)

func main() { cli.Main(rootCommand()) }

type options struct {
	nats                             natsOptions
	plot                             plotter
	model                            cli.ModelFlags
	pulses, streams, cores           []int
	tiers, input                     string
	span                             bench.Span
	silence, realtime, profile, json bool
}

func rootCommand() *cobra.Command {
	var o options
	root := &cobra.Command{
		Use:   "pulse-bench MODEL",
		Short: "Measure the latency and throughput of a streaming model",
		Long: `Pulse-bench measures the time for one pulse of one stream on one core, front end included.

MODEL is any that pulse run takes. --pulse, --streams, --cores and --kernels take lists, and every combination
is measured. For a recogniser it also gives the delay from a word's end to its caption.`,
		Example: `  pulse-bench silero-vad --streams 1,8,64
  pulse-bench silero-vad --streams 1,8,64 --plot latency.svg
  pulse-bench gtcrn --profile
  pulse-bench FOLDER --cores 1,2
  pulse-bench FOLDER --input call.wav
  pulse-bench model.onnx --rate 100 --pulse 1,10 --realtime`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return o.plot.measureAndDraw(func() error { return o.run(command, args[0]) }, args[0], o.input)
		},
	}
	flags := root.Flags()
	o.model.Register(flags)
	o.nats.register(flags)
	flags.IntSliceVar(&o.pulses, "pulse", nil, "give each pulse `N` steps of the first input (default the model's hop)")
	flags.IntSliceVar(&o.streams, "streams", []int{1}, "run `N` streams, batched")
	flags.IntSliceVar(&o.cores, "cores", []int{1}, "share the streams among `N` cores, with a batch for each; one stream of a large model can use several")
	flags.StringVar(&o.tiers, "kernels", "", "measure these kernel `TIERS`, or all that this CPU has with \"all\"")
	flags.DurationVar(&o.span.Duration, "duration", 2*time.Second, "measure each combination for this `TIME`")
	flags.IntVar(&o.span.Pulses, "count", 0, "measure `N` pulses of each stream, in place of --duration")
	flags.StringVar(&o.input, "input", "", "play `FILE` in a loop (default a synthetic signal)")
	flags.BoolVar(&o.silence, "silence", false, "play digital silence once the streams are warm")
	flags.BoolVar(&o.realtime, "realtime", false, "pace input by the clock, and count latency from when each pulse was due")
	flags.BoolVar(&o.profile, "profile", false, "also time each step of the plan")
	flags.StringVar(&o.plot.path, "plot", "", "draw latency by percentile and against the number of streams, in `FILE`: .svg or .png")
	flags.BoolVar(&o.json, "json", false, "print one JSON object for each combination, one a line")
	return root
}

func (o *options) run(command *cobra.Command, ref string) error {
	if err := o.check(); err != nil {
		return err
	}
	ctx, out := command.Context(), &printer{out: command.OutOrStdout(), json: o.json}
	show := func(r report) error {
		o.plot.add(r)
		return out.print(r)
	}
	tiers, err := otherTiers(o.tiers)
	if err != nil {
		return err
	}
	if tiers != nil {
		return sweepTiers(ctx, tiers, command.ErrOrStderr(), show)
	}

	start := time.Now()
	p, err := o.load(ctx, ref)
	if err != nil {
		return err
	}
	loadTime := time.Since(start)
	signal, err := o.signal(p)
	if err != nil {
		return err
	}
	if o.nats.on {
		return o.runNATS(command, p, signal)
	}
	if o.nats != (natsOptions{}) {
		return fault.New(fault.BadOption, "--durable, --peer, --surge and --p99 need --nats")
	}
	timed := 0 // the pulse at which captions were last timed
	for _, load := range o.workloads(p) {
		r, err := o.measure(ctx, p, signal, load)
		if err != nil {
			return err
		}
		r.LoadNanoseconds = loadTime.Nanoseconds()
		if rows := o.livePulse(p, load.Pulse); bench.GivesCaptions(p) && rows != timed {
			r.Captions, err = bench.TimeCaptions(ctx, p, signal, rows)
			timed = rows
		}
		if err != nil {
			return err
		}
		if err := show(r); err != nil {
			return err
		}
	}
	return nil
}

func (o *options) load(ctx context.Context, ref string) (*pipeline.Pipeline, error) {
	options, err := o.model.Options()
	if err != nil {
		return nil, err
	} else if o.nats.on {
		return pipeline.LoadWithProgress(ctx, ref, options)
	}
	return pipeline.Load(ctx, ref, options)
}

// livePulse returns the pulse at which to measure delays. A recogniser's hop is so long that waiting for it would add to them.
func (o *options) livePulse(p *pipeline.Pipeline, rows int) int {
	if o.pulses == nil && bench.GivesCaptions(p) {
		return bench.CallPulse(p)
	}
	return rows
}

func (o *options) check() error {
	for name, values := range map[string][]int{"--pulse": o.pulses, "--streams": o.streams, "--cores": o.cores} {
		for _, value := range values {
			if value < 1 {
				return fault.New(fault.BadOption, "%s is %d; it must be at least 1", name, value)
			}
		}
	}
	return nil
}

func (o *options) signal(p *pipeline.Pipeline) (bench.Signal, error) {
	if o.input == "" {
		return bench.Synthesize(p), nil
	}
	return bench.ReadSignal(p, o.input)
}

func (o *options) workloads(p *pipeline.Pipeline) (loads []bench.Workload) {
	pulses := o.pulses
	if pulses == nil {
		pulses = []int{p.Model.Hop()}
	}
	for _, pulse := range pulses {
		for _, streams := range o.streams {
			for _, cores := range o.cores {
				loads = append(loads, bench.Workload{Pulse: pulse, Streams: streams, Cores: cores, Silent: o.silence})
			}
		}
	}
	return loads
}

func (o *options) measure(ctx context.Context, p *pipeline.Pipeline, signal bench.Signal, load bench.Workload) (r report, err error) {
	rig, err := bench.NewRig(ctx, p, signal, load)
	if err != nil {
		return r, err
	}
	if o.realtime {
		r.Result, err = rig.Pace(ctx, o.span)
	} else {
		r.Result, err = rig.Measure(ctx, o.span)
	}
	if err == nil && o.profile {
		r.Profile, err = rig.Profile(ctx, o.span)
	}
	return r, err
}
