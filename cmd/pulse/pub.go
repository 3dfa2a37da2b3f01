package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/wire"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/signal"
)

const (
	// pubBurst fits a service's default queue. Core NATS has no flow control, so the rest is paced.
	pubBurst = 15 << 18
	// pubOverhead is the most that a queue counts for a message, beyond its payload.
	pubOverhead = 128
	// pubSamples is the size of a message, and of a second, in a signal of unknown rate.
	pubSamples = 4096
)

type pubFlags struct {
	nats        natsFlags
	producer    natsio.ProducerConfig
	read        signal.ReadOptions
	out, format string
	chunk, wait time.Duration
	speed       float64
	realtime    bool
	s16         bool
}

func pubCommand() *cobra.Command {
	var f pubFlags
	command := &cobra.Command{
		Use:   "pub FILE",
		Short: "Send a file or a pipe to a service, as one stream",
		Long: `Pub sends a WAV, FLAC, CSV, .npy or raw PCM signal to a service, and then ends the stream.
FILE may be - for standard input. It fails if the service announces a loss.`,
		Example: `  pulse pub speech.wav --realtime
  arecord -f S16_LE -r 16000 | pulse pub - --id kitchen`,
		Args: cobra.ExactArgs(1),
		RunE: f.run,
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.producer.Stream, "id", "", "the stream's `ID` (default the file's name)")
	flags.StringVar(&f.producer.Input, "input", "", "the model's input, by `NAME`, if it has several")
	flags.StringVar(&f.format, "format", "", "read raw PCM in this `FORMAT`, as in \"s16le;rate=16000;channels=1\"")
	flags.StringSliceVar(&f.read.Columns, "columns", nil, "read these `NAMES` from a CSV file")
	flags.BoolVar(&f.realtime, "realtime", false, "send each chunk when it would have been recorded")
	flags.Float64Var(&f.speed, "speed", 20, "past the first 4 MB, send at `N` times real time; 0 for no limit")
	flags.DurationVar(&f.chunk, "chunk", 32*time.Millisecond, "the length of signal in one message")
	flags.DurationVar(&f.wait, "wait", 2*time.Second, "after sending, how long a quiet service is given to end the stream")
	flags.BoolVar(&f.s16, "s16", false, "send s16le in place of f32le: half the bytes, and exact for 16-bit audio")
	flags.BoolVar(&f.producer.Durable, "durable", false, "wait until JetStream has stored each message")
	flags.StringVar(&f.producer.Prefix, "in", wire.DefaultIn, "the service's input `PREFIX`")
	flags.StringVar(&f.out, "out", wire.DefaultOut, "the service's output `PREFIX`, where it announces losses")
	f.nats.register(flags, clientURLUsage)
	return command
}

func (f *pubFlags) run(command *cobra.Command, args []string) (err error) {
	ctx, log := command.Context(), serviceLogger(command, false)
	source, err := f.open(args[0], command.InOrStdin())
	if err != nil {
		return err
	}
	defer source.Close()
	conn, err := f.nats.connect(log)
	if err != nil {
		return err
	}
	defer conn.Close()
	producer, err := natsio.NewProducer(conn, f.producer)
	if err != nil {
		return err
	}
	var watch *pubWatch
	if reader, err := natsio.NewReader(ctx, conn, natsio.ReaderConfig{Prefix: f.out, Stream: f.producer.Stream}); err == nil {
		defer reader.Close()
		watch = watchStream(ctx, reader, log)
	} else if !errors.Is(err, fault.Unauthorized) { // A producer need not be allowed to read.
		return err
	}

	err = f.send(ctx, source, producer)
	if ctx.Err() == nil { // Otherwise a read may still be under way.
		for _, warning := range source.Warnings() {
			log.Warn(warning)
		}
	}
	// What was sent gets its results, whatever stopped the sending.
	ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	watch.expectEnd()
	if err := cmp.Or(err, producer.End(ending)); err != nil {
		return err
	}
	return watch.wait(ctx, f.wait)
}

var notInID = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// open starts reading the signal, and completes the producer's config from it.
func (f *pubFlags) open(path string, stdin io.Reader) (source *signal.Reader, err error) {
	if f.chunk <= 0 || f.chunk > time.Minute || !(f.speed >= 0) || f.wait < 0 {
		return nil, fault.New(fault.BadOption, "--chunk must be more than 0 and at most 1m, and --speed and --wait may not be negative")
	}
	if f.format != "" {
		if f.read.Format, err = signal.ParseFormat(f.format); err != nil {
			return nil, err
		}
	}
	if path == "-" {
		source, err = signal.NewReader(stdin, "standard input", f.read)
	} else {
		source, err = signal.Open(path, f.read)
	}
	if err != nil {
		return nil, err
	}
	if f.realtime && source.Rate == 0 {
		source.Close()
		return nil, fault.New(fault.BadOption, "--realtime needs a rate, and %s gives none", path)
	}
	name := notInID.ReplaceAllString(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), "_")
	if path == "-" || name == "" {
		name = "stdin"
	}
	p := &f.producer
	p.Stream, p.Start = cmp.Or(p.Stream, name[:min(len(name), 64)]), p.Input == ""
	p.Format = signal.Format{Encoding: signal.F32LE, Rate: int(math.Round(source.Rate)), Channels: source.Channels}
	if f.s16 {
		p.Format.Encoding = signal.S16LE
	}
	return source, nil
}

func (f *pubFlags) send(ctx context.Context, source *signal.Reader, producer *natsio.Producer) error {
	rate, frames := float64(pubSamples), max(pubSamples/source.Channels, 1)
	if source.Rate > 0 {
		rate, frames = source.Rate, int(min(max(math.Round(f.chunk.Seconds()*source.Rate), 1), float64(pubBurst/source.Channels)))
	}
	speed, free := f.speed, pubBurst
	if f.realtime {
		speed, free = 1, 0
	} else if f.producer.Durable {
		speed = 0
	}
	samples, due := make([]float32, frames*source.Channels), time.Now()
	for {
		n, err := readUnlessDone(ctx, source, samples)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		var data []byte
		if f.s16 {
			data, _ = signal.AppendS16LE(nil, samples[:n])
		} else {
			data = signal.AppendF32LE(nil, samples[:n])
		}
		if free = max(free-len(data)-pubOverhead, 0); free == 0 && speed > 0 {
			due = due.Add(time.Duration(float64(n/source.Channels) / rate / speed * float64(time.Second)))
			select {
			case <-time.After(time.Until(due)):
			case <-ctx.Done():
			}
		}
		if err := producer.Send(ctx, data); err != nil {
			return err
		}
	}
}

// readUnlessDone does not let a silent pipe hold up an interrupt.
func readUnlessDone(ctx context.Context, source *signal.Reader, dst []float32) (int, error) {
	type outcome struct {
		n   int
		err error
	}
	read := make(chan outcome, 1)
	go func() {
		n, err := source.Read(dst)
		read <- outcome{n, err}
	}()
	select {
	case got := <-read:
		return got.n, got.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}
