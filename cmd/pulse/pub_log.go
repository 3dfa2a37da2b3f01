package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/signal"
	"github.com/pulsed/pulsed/stream/timestamp"
	"github.com/pulsed/pulsed/stream/wire"
)

// fastestStamped is the rate from which even rows go as blocks, since a message for each would cost too much.
const fastestStamped = 4000

// A pubMessage holds readings of one device.
type pubMessage struct {
	device string
	at     timestamp.Time
	data   []byte
	err    error
}

// A pubLog is a file of readings, each of which goes to its device's stream.
type pubLog interface {
	// messages ends with any error, after the readings before it.
	messages() iter.Seq[pubMessage]
}

// A csvLog sends each row with its time, so that the service places it as `pulse run` does.
type csvLog struct {
	sampleSource
	log *signal.Log
}

// logOf returns the source as a log, or nil if it is one evenly spaced signal.
func (f *pubFlags) logOf(source pubSource) pubLog {
	samples, binary := source.(sampleSource)
	if !binary {
		log, _ := source.(pubLog)
		return log
	}
	log := signal.LogOf(samples.Reader)
	if log == nil {
		return nil
	}
	if stated := f.input.rateText + f.input.periodText; stated != "" || samples.Rate >= fastestStamped {
		log.Timed = false
	}
	if !log.Timed && log.Device == "" {
		return nil
	}
	if log.Timed {
		f.producer.Format = signal.WithRate(f.producer.Format, signal.Rate{})
	}
	return csvLog{samples, log}
}

func (c csvLog) messages() iter.Seq[pubMessage] {
	return func(yield func(pubMessage) bool) {
		for {
			r, err := c.log.Next()
			if errors.Is(err, io.EOF) || !yield(pubMessage{r.Device, r.At, c.flags.encode(r.Frames, c.Channels), err}) || err != nil {
				return
			}
		}
	}
}

// publishLog sends each device's readings as a stream of its own, all at once.
func (f *pubFlags) publishLog(ctx context.Context, conn *nats.Conn, path string, log pubLog) error {
	var (
		streams sync.WaitGroup
		queues  = map[string]*queueSource{}
		failure error
	)
	reading, stop := context.WithCancel(ctx)
	defer stop()
	for m := range untilDone(reading, log.messages()) {
		if m.err == nil && queues[m.device] == nil && len(queues) > 0 && f.producer.Stream != "" {
			m.err = fault.New(fault.BadOption, "%s has several devices, and --id names one stream; leave it out, or choose a device with --device COLUMN=NAME", path)
		}
		if m.err == nil && len(queues) == signal.MaxDevices {
			m.err = fault.New(fault.FileTooLarge, "%s has too many devices; give --device none if it has none", path)
		}
		if failure = m.err; failure != nil {
			break
		}
		q := queues[m.device]
		if q == nil {
			q = f.queueFor(m.device)
			queues[m.device] = q
			streams.Go(func() {
				q.err = q.flags.publish(ctx, conn, path, q)
				if q.err != nil {
					stop()
				}
			})
		}
		select {
		case q.messages <- m:
		case <-reading.Done():
		}
	}
	for _, q := range queues {
		close(q.messages)
	}
	streams.Wait()
	for _, q := range queues {
		failure = cmp.Or(failure, q.err)
	}
	if len(queues) == 0 && failure == nil && ctx.Err() == nil {
		f.producer.Logger.Warn(emptySignal)
	}
	return cmp.Or(ctx.Err(), failure)
}

// untilDone does not let a silent pipe hold up an interrupt.
func untilDone(ctx context.Context, messages iter.Seq[pubMessage]) iter.Seq[pubMessage] {
	return func(yield func(pubMessage) bool) {
		read := make(chan pubMessage)
		go func() {
			defer close(read)
			for m := range messages {
				select {
				case read <- m:
				case <-ctx.Done():
					return
				}
			}
		}()
		for {
			select {
			case <-ctx.Done():
				return
			case m, more := <-read:
				if !more || !yield(m) {
					return
				}
			}
		}
	}
}

// A queueSource is one device's share of a log.
type queueSource struct {
	flags    pubFlags
	messages chan pubMessage
	err      error
}

func (f *pubFlags) queueFor(device string) *queueSource {
	const ahead = 64
	q := &queueSource{flags: *f, messages: make(chan pubMessage, ahead)}
	if p := &q.flags.producer; device != "" && p.Stream == "" {
		if p.Stream = device; wire.CheckID(wire.CleanIn(p.Prefix), device) != nil {
			p.Stream = withSuffix(notInID.ReplaceAllString(device, "_"), checksumOf(device))
		}
	}
	return q
}

func (q *queueSource) send(ctx, sending context.Context, producer *natsio.Producer, watch *pubWatch) error {
	var previous timestamp.Time
	due := time.Now()
	for m := range q.messages {
		if q.flags.realtime {
			due = due.Add(q.pause(previous, m.at))
			select {
			case <-time.After(time.Until(due)):
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		previous = m.at
		watch.sentAny.Store(true)
		var err error
		if m.at.Stated && !m.at.Dated {
			err = producer.SendAfter(sending, time.Duration(m.at.Nanos), m.data)
		} else {
			err = producer.SendAt(sending, m.at.UTC(), m.data)
		}
		if onward := watch.goesOnAfter(err); !onward {
			return err
		}
	}
	return ctx.Err()
}

// pause returns how long a reading came after the one before. It cuts short a long gap, which may be a wild time.
func (q *queueSource) pause(previous, at timestamp.Time) time.Duration {
	const longest = 10
	usual := time.Duration(q.flags.input.rate.Seconds(1e9))
	if !at.Stated {
		return usual
	} else if !previous.Stated {
		return 0
	}
	return min(max(time.Duration(at.Nanos-previous.Nanos), 0), longest*usual)
}
