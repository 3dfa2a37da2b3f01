package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"math"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/offline"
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
	input       inputFlags
	channels    []int // the places of a frame that are sent, or nil for all
	out         string
	chunk, wait time.Duration
	speed       float64
	realtime    bool
	sentAny     bool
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
	f.input.register(flags)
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
	source, err := f.open(args[0], command.InOrStdin(), log)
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
	if !f.sentAny {
		log.Warn("the signal is empty, so no stream was opened")
		return nil
	}
	return watch.wait(ctx, f.wait)
}

var notInID = regexp.MustCompile(`[^A-Za-z0-9_-]+`)

// open starts reading the signal, and completes the producer's config from it.
func (f *pubFlags) open(path string, stdin io.Reader, log *slog.Logger) (source *signal.Reader, err error) {
	if f.chunk <= 0 || f.chunk > time.Minute || !(f.speed >= 0) || f.wait < 0 {
		return nil, fault.New(fault.BadOption, "--chunk must be more than 0 and at most 1m, and --speed and --wait may not be negative")
	}
	read, err := f.input.options()
	if err != nil {
		return nil, err
	}
	if path == "-" {
		source, err = signal.NewReader(stdin, "standard input", read)
	} else {
		source, err = signal.Open(path, read)
	}
	if err != nil {
		return nil, err
	}
	f.input.rate = cmp.Or(f.input.rate, source.Rate)
	if f.channels, err = offline.ChosenChannels(source, read.Columns); err == nil && f.realtime && f.input.rate == 0 {
		err = fault.New(fault.BadOption, "it gives no rate, and --realtime needs one; use --input-rate")
	}
	if err != nil {
		source.Close()
		return nil, fault.Wrap(err, fault.BadOption, "%s", path)
	}
	if encoding := read.Format.Encoding; f.input.rate == 0 && (encoding == signal.MuLaw || encoding == signal.ALaw) {
		log.Warn("the format has no rate, so the service assumes its model's; for a phone line, add ;rate=8000")
	}
	name := notInID.ReplaceAllString(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), "_")
	if path == "-" || name == "" {
		name = "stdin"
	}
	p := &f.producer
	p.Stream, p.Start = cmp.Or(p.Stream, name[:min(len(name), 64)]), p.Input == ""
	p.Format = signal.Format{Encoding: signal.F32LE, Rate: int(math.Round(f.input.rate)), Channels: cmp.Or(len(f.channels), source.Channels)}
	if f.s16 {
		p.Format.Encoding = signal.S16LE
	}
	return source, nil
}

func (f *pubFlags) send(ctx context.Context, source *signal.Reader, producer *natsio.Producer) error {
	rate, frames := float64(pubSamples), max(pubSamples/source.Channels, 1)
	if f.input.rate > 0 {
		rate, frames = f.input.rate, int(min(max(math.Round(f.chunk.Seconds()*f.input.rate), 1), float64(pubBurst/source.Channels)))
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
		data := f.encode(samples[:n], source.Channels)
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
		f.sentAny = true
	}
}

func (f *pubFlags) encode(frames []float32, width int) []byte {
	if f.channels != nil {
		frames = offline.AppendChannels(nil, frames, width, f.channels)
	}
	if !f.s16 {
		return signal.AppendF32LE(nil, frames)
	}
	data, _ := signal.AppendS16LE(nil, frames)
	return data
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
