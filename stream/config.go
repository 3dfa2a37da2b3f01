package stream

import (
	"cmp"
	"log/slog"
	"runtime"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
)

// Config sets up a Service or a Sequencer. The zero value is ready to use.
type Config struct {
	// Inputs has one entry for each input of the model, or none.
	Inputs []Input
	// Outputs has one entry for each output of the model, or none.
	Outputs []Output
	// Format is that of an input that states none, as in Message.Format. By default an input is JSON if its
	// first message is, and otherwise has the model's own format.
	Format string
	// Accept is the form of the results of a stream that states none, as in Message.Accept.
	Accept string
	Limits Limits
	Hooks  Hooks
	// Settings holds those of single streams, by id. They lie over the model's own, and under a Message's Set.
	Settings map[string]pulse.Settings

	// Workers is how many batches a Service runs at once. The default is GOMAXPROCS.
	Workers int
	// Pulse is about how many rows of the first input a Service takes from one stream before it turns
	// to the others. By default that is as many as run in about half a millisecond.
	Pulse int
	// StateFile, if set, makes a Service save its open streams there as they run and when it stops, in
	// place of ending them, and resume them when it starts.
	StateFile string
	// Checkpoint is how often a Service saves running streams, to StateFile and for a service that stands
	// by. The default is 10 seconds.
	Checkpoint time.Duration
	// Logger, if set, hears when a Service stands by, takes over, or cannot do its work.
	Logger *slog.Logger
}

// Limits bounds what streams may cost. A zero field takes its value from DefaultLimits.
type Limits struct {
	// Streams bounds the open streams.
	Streams int
	// QueueBytes bounds one stream's waiting input, and TotalQueueBytes that of all streams.
	QueueBytes, TotalQueueBytes int64
	// MessageBytes bounds one message's payload.
	MessageBytes int64
	// Channels and Rate bound a format, where it asks for more than the model itself takes.
	Channels, Rate int
	// Idle is how long a stream may go without a message before it is ended. Zero means 30 s for audio.
	// A model with any other input then keeps a silent stream until a new one needs its place.
	Idle time.Duration
	// Lag is how far a live stream may fall behind real time before a Service drops its waiting input.
	// Input that arrives all at once, within half this time, is never dropped as late. Negative means never.
	Lag time.Duration
}

// DefaultLimits returns the limits that apply unless others are set.
func DefaultLimits() Limits {
	return Limits{
		Streams: 20_000, QueueBytes: 4 << 20, TotalQueueBytes: 256 << 20, MessageBytes: 4 << 20,
		Channels: 32, Rate: 384_000, Lag: time.Second,
	}
}

// IdleTime returns Idle, or its default for audio. It is also how long a stream must be silent before
// it gives way to a new one, and how long repeats may go on before they count as a new stream.
func (l Limits) IdleTime() time.Duration { return cmp.Or(l.Idle, 30*time.Second) }

// Hooks lets a program watch a service. Each is optional, is called concurrently, and must be quick.
type Hooks struct {
	// Ready is called once messages are being received.
	Ready func()
	// Batch is called after each batch, with its streams and its rows of the first input.
	Batch func(streams, rows int)
	// Latency is called once for each message, with the time from its arrival until all its results were published.
	Latency func(time.Duration)
	// Status is called with each status.
	Status func(id string, status Status)
	// Unsent is called when the transport fails to publish a result.
	Unsent func(error)

	result func(Result)
}

// WithResultHook adds a hook that is called with each result, before it is published. It must not keep the data.
func WithResultHook(h Hooks, hook func(Result)) Hooks {
	h.result = hook
	return h
}

// ResultHook returns that hook, or nil.
func ResultHook(h Hooks) func(Result) { return h.result }

// Load is how busy a service is at one moment.
type Load struct {
	Streams     int
	QueuedBytes int64
	// Lag is how long the input that is next in line has waited.
	Lag time.Duration
}

// Resolve returns the limits with their defaults filled in, or an error if one is out of range. Idle
// stays as it is, since its default depends on the model.
func (l Limits) Resolve() (Limits, error) {
	d := DefaultLimits()
	l = Limits{
		Streams: cmp.Or(l.Streams, d.Streams), QueueBytes: cmp.Or(l.QueueBytes, d.QueueBytes),
		TotalQueueBytes: cmp.Or(l.TotalQueueBytes, d.TotalQueueBytes), MessageBytes: cmp.Or(l.MessageBytes, d.MessageBytes),
		Channels: cmp.Or(l.Channels, d.Channels), Rate: cmp.Or(l.Rate, d.Rate), Idle: l.Idle, Lag: cmp.Or(l.Lag, d.Lag),
	}
	for _, limit := range []struct {
		name  string
		value int64
	}{
		{"streams", int64(l.Streams)}, {"a stream's queue", l.QueueBytes}, {"all queues", l.TotalQueueBytes},
		{"message size", l.MessageBytes}, {"channels", int64(l.Channels)}, {"sample rate", int64(l.Rate)}, {"idle time", int64(l.Idle)},
	} {
		if limit.value < 0 {
			return l, fault.New(fault.BadOption, "the limit on %s is negative", limit.name)
		}
	}
	return l, nil
}

func (c Config) resolve() (_ Config, err error) {
	if c.Workers < 0 || c.Pulse < 0 {
		return c, fault.New(fault.BadOption, "the number of workers is %d and the pulse is %d, but neither may be negative", c.Workers, c.Pulse)
	}
	if c.Checkpoint < 0 {
		return c, fault.New(fault.BadOption, "the time between checkpoints is negative")
	}
	c.Checkpoint, c.Logger = cmp.Or(c.Checkpoint, 10*time.Second), cmp.Or(c.Logger, slog.New(slog.DiscardHandler))
	c.Workers = cmp.Or(c.Workers, runtime.GOMAXPROCS(0))
	c.Limits, err = c.Limits.Resolve()
	return c, err
}
