package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pulsed/pulsed/cmd/internal/cli"
	"github.com/pulsed/pulsed/cmd/internal/daemon"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream"
)

type serveFlags struct {
	model   cli.ModelFlags
	nats    natsFlags
	options daemon.Options
	logJSON bool
}

func serveCommand() *cobra.Command {
	var f serveFlags
	command := &cobra.Command{
		Use:   "serve MODEL...",
		Short: "Serve live streams from NATS",
		Long: `Serve takes samples from signal.<id>, and publishes the model's outputs on result.<id>.<output>.
Without --nats it runs a NATS server of its own, and the credential flags say what clients must show.

A second service with the same prefixes stands by, and takes the streams over when the first stops.

With several models, each is served under signal.<name> and result.<name>, unless --in and --out
are given once for each.`,
		Example: `  pulse serve silero-vad
  pulse serve silero-vad --ui
  pulse serve pump.yaml --in 'plant.*.*.vibration' --mqtt 127.0.0.1:1883
  pulse serve silero-vad dtln --nats nats://broker:4222 --http :9090
  pulse serve silero-vad --nats nats://broker:4222 --durable --replicas 3`,
		Args: cobra.MinimumNArgs(1),
		RunE: f.run,
	}
	f.register(command.Flags())
	return command
}

func (f *serveFlags) register(flags *pflag.FlagSet) {
	o := &f.options
	flags.SortFlags = false
	f.nats.register(flags, "use the NATS server at `URL` (default an embedded one)")
	flags.BoolVar(&o.AwaitNATS, "await-nats", false, "wait for the server at --nats, in place of failing if it does not answer at the start")
	flags.StringVar(&o.Listen, "listen", "127.0.0.1:4222", "the embedded server's `HOST:PORT`")
	flags.StringVar(&o.MQTT, "mqtt", "", "let the embedded server take MQTT clients on `HOST:PORT`")
	flags.StringVar(&o.WebSocket, "websocket", "", "let the embedded server take WebSocket clients on `HOST:PORT`")
	flags.StringArrayVar(&o.Origins, "websocket-origin", nil, "let the web pages of `SITE` use --websocket, as in https://app.example.com")
	flags.BoolVar(&o.AllowAnonymous, "allow-anonymous", false, "let the embedded server listen beyond loopback without authentication")
	flags.StringArrayVar(&o.In, "in", nil, "take input under `PREFIX`, or on a pattern such as 'plant.*.*.vibration' (default signal)")
	flags.StringArrayVar(&o.Out, "out", nil, "publish under `PREFIX` (default result)")
	flags.StringVar(&o.Stream.Format, "format", "", "read a stream with no Pulse-Format in this `FORMAT`, such as json or 'mulaw;rate=8000' (default: JSON if its first message is, and else the model's own)")
	flags.StringVar(&o.Stream.Accept, "accept", "", "give results in this `FORMAT` to a stream with no Pulse-Accept, such as 'mulaw;rate=8000;rows=160' or json (default f32le)")
	flags.StringArrayVar(&o.Settings, "settings", nil, "give streams the settings in the CSV `FILE`, by id, and follow its changes")
	flags.StringVar(&o.HTTP, "http", "", "serve /metrics, /healthz and /readyz on `HOST:PORT`")
	flags.BoolVar(&o.UI, "ui", false, "show a live page of streams and their results on --http "+pageDefault())
	registerUIToken(flags, &o.UIToken)
	flags.BoolVar(&f.logJSON, "log-json", false, "write logs as JSON")
	flags.StringVar(&o.StateDir, "state", "", "save open streams in `DIR` as they run and at shutdown, and resume them; with --durable, the embedded server's store (default "+daemon.DefaultStore+")")
	flags.DurationVar(&o.Stream.Checkpoint, "checkpoint", 0, "how often state is saved: to --state, for a standby, or in the durable store (default 10s)")
	flags.IntVar(&o.Stream.Workers, "workers", 0, "run `N` batches at once (default the number of cores)")
	flags.IntVar(&o.Stream.Pulse, "pulse", 0, "take at most `N` steps of one stream before turning to the others (default about 0.5 ms of work)")

	limits := &o.Stream.Limits
	*limits = stream.DefaultLimits()
	flags.IntVar(&limits.Streams, "max-streams", limits.Streams, "the most open streams")
	flags.Var((*byteCount)(&limits.QueueBytes), "max-queue", "the most input that may wait for one stream")
	flags.Var((*byteCount)(&limits.TotalQueueBytes), "max-queue-total", "the most input that may wait for all streams")
	flags.Var((*byteCount)(&limits.MessageBytes), "max-message", "the largest payload")
	flags.IntVar(&limits.Channels, "max-channels", limits.Channels, "the most channels that are mixed down")
	flags.IntVar(&limits.Rate, "max-rate", limits.Rate, "the highest sample rate, in `HZ`")
	flags.DurationVar(&limits.Lag, "max-lag", limits.Lag, "drop the waiting input of a stream this far behind real time; 0 for never")
	flags.DurationVar(&limits.Idle, "idle", limits.Idle, "end a stream that is silent for this long (default 30s for audio, and never for a sensor)")

	flags.BoolVar(&o.Durable, "durable", false, "share the streams with other workers through JetStream, and lose nothing")
	flags.IntVar(&o.Store.Partitions, "partitions", 0, "split each pipeline's streams into `N` parts: with --durable, one at least for each worker (default the store's, or 8); otherwise each has a connection, and a server at --nats needs a mapping (default 1)")
	flags.IntVar(&o.Store.Replicas, "replicas", 0, "with --durable, the servers that hold each message (default the store's, or 1)")
	flags.DurationVar(&o.Store.Retention, "retention", 0, "with --durable, how long input and results are stored (default the store's, or 10m)")
	flags.Var((*byteCount)(&o.Store.MaxBytes), "max-store", "with --durable, the most that the store holds on each replica (default the store's, or 4GiB if there is room)")
	flags.StringVar(&o.Store.Domain, "js-domain", "", "with --durable, use the JetStream of `DOMAIN`, as from behind a leaf node")
	f.model.Register(flags)
}

func (f *serveFlags) run(command *cobra.Command, refs []string) error {
	if err := f.check(command.Flags()); err != nil {
		return err
	}
	cli.SurviveClosedPipes()
	o := f.options
	o.Store.Checkpoint = o.Stream.Checkpoint
	if o.Stream.Limits.Lag == 0 {
		o.Stream.Limits.Lag = -1
	}
	for _, ref := range refs {
		loaded, err := f.model.Load(command.Context(), ref)
		if err != nil {
			return err
		}
		o.Add(loaded)
	}
	o.URL, o.Auth, o.Log = f.nats.url, f.nats.credentials(), serviceLogger(command, f.logJSON)
	o.UIToken = uiToken(o.UIToken)
	o.Ready = func(description string) { fmt.Fprintln(command.OutOrStdout(), "ready:", description) }
	return daemon.Run(command.Context(), o)
}

// check refuses flags that would otherwise be ignored in silence.
func (f *serveFlags) check(flags *pflag.FlagSet) (err error) {
	refuse := func(applies bool, problem string, names ...string) {
		for _, name := range names {
			if applies && flags.Changed(name) && err == nil {
				err = fault.New(fault.BadOption, "--%s %s", name, problem)
			}
		}
	}
	refuse(!f.options.UI, "needs --ui", "ui-token")
	refuse(!f.options.Durable, "needs --durable", "replicas", "retention", "max-store", "js-domain")
	refuse(f.nats.url == "", "needs --nats", "js-domain")
	refuse(f.options.Durable, "does not apply with --durable", "max-lag", "workers", "pulse")
	refuse(f.nats.url != "", "is for the embedded server, and --nats names another", "listen", "allow-anonymous", "mqtt", "websocket")
	refuse(f.options.WebSocket == "", "needs --websocket", "websocket-origin")
	refuse(f.nats.url == "", "is empty; give a URL, or leave it out", "nats")
	for _, name := range []string{"max-streams", "max-channels", "max-rate", "idle", "workers", "pulse", "partitions", "replicas", "retention", "checkpoint"} {
		value := flags.Lookup(name).Value.String()
		refuse(value == "0" || value == "0s" || value[0] == '-', "must be more than 0", name)
	}
	return err
}

// byteCount is a flag such as 4096, 64kB or 4MiB. Units are powers of 1024.
type byteCount int64

const byteUnits = "KMG"

func (*byteCount) Type() string { return "size" }

func (b *byteCount) String() string {
	for power := len(byteUnits); power > 0; power-- {
		if *b != 0 && *b%(1<<(10*power)) == 0 {
			return fmt.Sprintf("%d%ciB", *b>>(10*power), byteUnits[power-1])
		}
	}
	return strconv.FormatInt(int64(*b), 10)
}

func (b *byteCount) Set(text string) error {
	digits, power := strings.TrimSuffix(strings.TrimSuffix(strings.ToUpper(text), "B"), "I"), 0
	if last := len(digits) - 1; last > 0 && strings.IndexByte(byteUnits, digits[last]) >= 0 {
		digits, power = digits[:last], strings.IndexByte(byteUnits, digits[last])+1
	}
	count, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || count < 1 || count > math.MaxInt64>>(10*power+2) {
		return fmt.Errorf("use a size such as 65536, 64kB or 4MiB")
	}
	*b = byteCount(count << (10 * power))
	return nil
}
