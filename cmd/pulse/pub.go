package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/spf13/cobra"

	"github.com/pulsed/pulsed/cmd/internal/offline"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/signal"
	"github.com/pulsed/pulsed/stream/wire"
)

const (
	// pubBurst fits a service's default queue. If the service cannot tell its progress, the rest goes at blindSpeed.
	pubBurst   = 15 << 18
	blindSpeed = 20
	// pubOverhead is the most that a queue counts for a message, beyond its payload.
	pubOverhead = 128
	// pubSamples is the size of a message, and of a second, in a signal of unknown rate.
	pubSamples = 4096
	// fullStoreTimeout outlasts a few checkpoints, at each of which workers make room.
	fullStoreTimeout = 30 * time.Second
)

const emptySignal = "the signal is empty, so no stream was opened"

type pubFlags struct {
	nats        natsFlags
	producer    natsio.ProducerConfig
	input       inputFlags
	channels    []int // the places of a frame that are sent, or nil for all
	chunk, wait time.Duration
	speed       float64
	realtime    bool
	s16         bool
	live        bool             // the input cannot wait, or be sent again
	findsOut    bool             // --out is not given
	blind       bool             // --speed is not given
	codes       map[float32]byte // set if G.711 is sent as it is
}

func pubCommand() *cobra.Command {
	var f pubFlags
	command := &cobra.Command{
		Use:   "pub FILE",
		Short: "Send a file or a pipe to a service, as one stream",
		Long: `Pub sends a WAV, FLAC, CSV, JSON, .npy or raw PCM signal to a service, and then ends the stream.
Rows go with their timestamps, and each device of a file is a stream with the device's name.
FILE may be - for standard input. It goes as fast as the service runs, and fails unless the service has
run all of it. With --durable it is enough that all of it is stored.`,
		Example: `  pulse pub speech.wav --realtime
  arecord -f S16_LE -r 16000 | pulse pub - --id kitchen`,
		Args: cobra.ExactArgs(1),
		RunE: f.run,
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.producer.Stream, "id", "", "the stream's `ID` (default the file's name, with a suffix if another pub is using that)")
	flags.StringVar(&f.producer.Input, "input", "", "the model's input, by `NAME`, if it has several")
	f.input.register(flags)
	flags.BoolVar(&f.realtime, "realtime", false, "send each chunk when it would have been recorded")
	flags.Float64Var(&f.speed, "speed", 0, "past the first 4 MB, send at most `N` times real time; 0 for no limit")
	flags.DurationVar(&f.chunk, "chunk", 32*time.Millisecond, "the length of signal in one message")
	flags.DurationVar(&f.wait, "wait", 2*time.Second, "how long to wait for other inputs, or for a durable worker; also for a service or a full store, if longer than 5s or 30s")
	flags.BoolVar(&f.s16, "s16", false, "send s16le in place of f32le: half the bytes, and exact for 16-bit audio")
	flags.StringVar(&f.producer.Accept, "accept", "", "ask for the results in this `FORMAT`, such as 'mulaw;rate=8000;rows=160' or json")
	flags.BoolVar(&f.producer.Durable, "durable", false, "wait until JetStream has stored each message")
	flags.StringVar(&f.producer.Prefix, "in", wire.DefaultIn, "the service's input `PREFIX` or pattern")
	flags.StringVar(&f.producer.Out, "out", wire.DefaultOut, "the service's output `PREFIX`, where it announces losses")
	flags.StringVar(&f.producer.Domain, "js-domain", "", domainUsage)
	f.nats.register(flags, clientURLUsage)
	return command
}

func (f *pubFlags) run(command *cobra.Command, args []string) error {
	ctx, log := command.Context(), serviceLogger(command, false)
	f.blind, f.producer.Logger = !command.Flags().Changed("speed"), log
	source, err := f.open(args[0], command.InOrStdin())
	if err != nil {
		return err
	}
	defer source.Close()
	conn, err := f.nats.connectClient(log)
	if err != nil {
		return err
	}
	defer conn.Close()
	f.findsOut = !command.Flags().Changed("out")
	err = f.publishSource(ctx, conn, args[0], source)
	if err == nil { // Otherwise a read may still be under way.
		for _, warning := range source.Warnings() {
			log.Warn(warning)
		}
	}
	return err
}

func (f *pubFlags) publishSource(ctx context.Context, conn *nats.Conn, path string, source pubSource) error {
	if readings := f.logOf(source); readings != nil {
		return f.publishLog(ctx, conn, path, readings)
	}
	return f.publish(ctx, conn, path, source.(sampleSource))
}

// publish sends one stream, ends it, and waits for what became of it.
func (f *pubFlags) publish(ctx context.Context, conn *nats.Conn, path string, source sender) error {
	if err := f.claimID(ctx, conn, path); err != nil {
		return err
	}
	if f.findsOut {
		f.findOut(ctx, conn)
	}
	producer, err := natsio.NewProducer(conn, f.producer)
	if err != nil {
		return err
	}
	// After an interrupt, what was read is still sent, and the stream is still ended.
	last, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(serviceTimeout, giveUp) })()
	sending, stopSending := context.WithCancelCause(last)
	defer stopSending(nil)
	watch, err := f.watchStream(ctx, conn, stopSending)
	if err != nil {
		return err
	}
	defer watch.close()

	err = source.send(ctx, sending, producer, watch)
	watch.expectEnd()
	if err != nil { // What was sent still gets its results.
		time.AfterFunc(serviceTimeout, giveUp)
		err = cmp.Or(ctx.Err(), context.Cause(sending), err)
		if watch.sentAny.Load() && !errors.Is(err, fault.Unauthorized) {
			_ = producer.End(last) // The first failure says more.
		}
		return err
	}
	if err := producer.End(last); err != nil {
		return err
	}
	if !watch.sentAny.Load() {
		f.producer.Logger.Warn(emptySignal)
		return nil
	}
	return watch.verdict(ctx)
}

// findOut asks a service with an input prefix of its own for its output prefix.
func (f *pubFlags) findOut(ctx context.Context, conn *nats.Conn) {
	if f.producer.Prefix == wire.DefaultIn {
		return
	}
	if name, several := strings.CutPrefix(f.producer.Prefix, wire.DefaultIn+"."); several && !wire.IsPattern(name) {
		f.producer.Out += "." + name // as a service of several pipelines names them
	}
	if progress, err := askService(ctx, conn, f.producer); err == nil {
		f.producer.Out = cmp.Or(progress.Out, f.producer.Out)
	}
}

func askService(ctx context.Context, conn *nats.Conn, config natsio.ProducerConfig) (stream.Progress, error) {
	producer, err := natsio.NewProducer(conn, config)
	if err != nil {
		return stream.Progress{}, err
	}
	return producer.Progress(ctx)
}

// A pubSource is a file or a pipe that is being sent.
type pubSource interface {
	Warnings() []string
	io.Closer
}

// A sender has the input of one stream.
type sender interface {
	// send reads until ctx ends, and gives up on what it has read when sending does.
	send(ctx, sending context.Context, producer *natsio.Producer, watch *pubWatch) error
}

// A sampleSource sends a signal as binary samples.
type sampleSource struct {
	*signal.Reader
	flags *pubFlags
}

func (s sampleSource) send(ctx, sending context.Context, producer *natsio.Producer, watch *pubWatch) error {
	return s.flags.sendSamples(ctx, sending, s.Reader, producer, watch)
}

// open starts reading the signal, and completes the producer's config from it.
func (f *pubFlags) open(path string, stdin io.Reader) (pubSource, error) {
	if f.chunk <= 0 || f.chunk > time.Minute || !(f.speed >= 0) || f.wait < 0 {
		return nil, fault.New(fault.BadOption, "--chunk must be more than 0 and at most 1m, and --speed and --wait may not be negative")
	}
	read, err := f.input.options()
	if err != nil {
		return nil, err
	}
	p := &f.producer
	f.live, p.Start, p.Wait = f.realtime || !isRecording(path, stdin), p.Input == "", max(f.wait, serviceTimeout)
	if p.Durable {
		p.Wait = max(f.wait, fullStoreTimeout)
	}
	if holdsJSON(path, read) {
		return f.openJSON(path, stdin, read)
	}
	var source *signal.Reader
	if path == "-" {
		source, err = signal.NewReader(stdin, "standard input", read)
	} else {
		source, err = signal.Open(path, read)
	}
	if err != nil {
		return nil, err
	}
	f.input.rate = cmp.Or(f.input.rate, signal.RateNear(source.Rate))
	if log := signal.LogOf(source); log != nil {
		f.input.rate = cmp.Or(f.input.rate, log.Pace)
	}
	f.channels, err = offline.ChosenChannels(source, read.Columns)
	if err == nil && f.realtime && !f.input.rate.Known() {
		err = fault.New(fault.BadOption, "it gives no rate, and --realtime needs one; use --input-rate")
	}
	if err != nil {
		source.Close()
		return nil, fault.Wrap(err, fault.BadOption, "%s", path)
	}
	p.Format = signal.WithRate(signal.Format{Encoding: signal.F32LE, Channels: cmp.Or(len(f.channels), source.Channels)}, f.input.rate)
	if encoding := read.Format.Encoding; !f.input.rate.Known() && (encoding == signal.MuLaw || encoding == signal.ALaw) {
		p.Format.Encoding, f.codes = encoding, codesOf(encoding) // The service knows whether its model's rate can be a phone line's.
	} else if f.s16 {
		p.Format.Encoding = signal.S16LE
	}
	return sampleSource{source, f}, nil
}

func isRecording(path string, stdin io.Reader) bool {
	info, err := os.Stat(path)
	if path == "-" {
		file, ok := stdin.(fs.File)
		if !ok {
			return false
		}
		info, err = file.Stat()
	}
	return err == nil && info.Mode().IsRegular()
}

// codesOf inverts the decoder of an encoding of one byte.
func codesOf(encoding signal.Encoding) map[float32]byte {
	decoder, _ := signal.NewDecoder(signal.Format{Encoding: encoding, Channels: 1}) // The format is valid.
	codes := map[float32]byte{}
	for code := range 256 {
		codes[decoder.Decode(nil, []byte{byte(code)})[0]] = byte(code)
	}
	return codes
}

func (f *pubFlags) sendSamples(ctx, sending context.Context, source *signal.Reader, producer *natsio.Producer, watch *pubWatch) error {
	rate, frames := float64(pubSamples), max(pubSamples/source.Channels, 1)
	if f.input.rate.Known() {
		rate = f.input.rate.Hertz()
		frames = int(min(max(math.Round(f.chunk.Seconds()*rate), 1), float64(pubBurst/source.Channels)))
	}
	speed, free := f.speed, pubBurst
	if f.realtime {
		speed, free = 1, 0
	} else if f.producer.Durable {
		speed = 0
	}
	samples, due := make([]float32, frames*source.Channels), time.Now()
	for ctx.Err() == nil {
		n, err := readUnlessDone(ctx, source, samples)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		data := f.encode(samples[:n], source.Channels)
		if cost := len(data) + pubOverhead; free > 0 && free <= cost && f.blind {
			if _, err := producer.Progress(ctx); errors.Is(err, natsio.ErrUnanswered) {
				speed, due = blindSpeed, time.Now()
			}
		}
		free = max(free-len(data)-pubOverhead, 0)
		if free == 0 && speed > 0 {
			due = due.Add(time.Duration(float64(n/source.Channels) / rate / speed * float64(time.Second)))
			select {
			case <-time.After(time.Until(due)):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		watch.sentAny.Store(true)
		err = producer.Send(sending, data)
		if onward := watch.goesOnAfter(err); !onward {
			return err
		}
	}
	return ctx.Err()
}

func (f *pubFlags) encode(frames []float32, width int) []byte {
	if f.channels != nil {
		frames = offline.AppendChannels(nil, frames, width, f.channels)
	}
	if f.codes != nil {
		data := make([]byte, len(frames))
		for i, sample := range frames {
			data[i] = f.codes[sample]
		}
		return data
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
