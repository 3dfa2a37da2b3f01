// Package convert turns one stream's samples, at its own rate and channel count, into the rows that
// a model's input expects, and places readings by their times. It runs ahead of the shared model, since it differs from stream to stream.
//
// It is an inner package: its names may change in any release.
package convert

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/kernels"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/signal"
	"github.com/pulsed/pulsed/stream/timestamp"
)

const (
	// loudest is far more than float audio overshoots ±1 by, and far less than unscaled integers reach.
	loudest = 16
	// vast is the square root of the largest float32.
	vast = 1 << 64
)

// Source is the form of a stream's frames. A zero field means "as the target has it".
type Source struct {
	Rate     signal.Rate
	Channels int
}

// Target is what a model's input expects.
type Target struct {
	// Rate is zero if it is unknown; then nothing is resampled.
	Rate signal.Rate
	// Width is the number of elements in a row.
	Width int
	// Audio lets several channels be mixed down to a Width of 1, and refuses samples past ±16.
	Audio bool
	// ZeroNonFinite takes NaN and infinities as missing, where they would be refused: silence, or a sensor's last value.
	ZeroNonFinite bool
	// KeepNaN passes NaN on, where it would be refused.
	KeepNaN bool
	// Kaldi chooses Kaldi's resampler.
	Kaldi bool
	// Whole says that the input takes integers, so that readings are not averaged.
	Whole bool
	// FillGaps, if not 0, is the longest gap between timed readings that is filled, in rows.
	FillGaps int
	// NeedsRate says that Rate is unknown, though the model measures seconds.
	NeedsRate bool
	// KeepsAllTimes lets At answer for every row so far, in memory that grows with the stream.
	KeepsAllTimes bool
	// TimeName is the field that holds the times, and Times says how they are written.
	TimeName string
	Times    timestamp.Spelling
}

// Converter holds one stream's conversion state. Its output does not depend on how input is cut.
type Converter struct {
	from      Source
	to        Target
	resampler *pulse.Stream // nil if the rates agree
	key       resamplerKey
	resampled []float32 // the caller's destination, during a call
	vast      bool
	// taken counts the frames since the start.
	taken int64
	// last holds a sensor's latest value in each channel, or Empty. Frames wait while one is Empty.
	last, waiting []float32
	// mending says that the latest reading had an empty value.
	mending bool

	parser   timestamp.Parser
	timeName string
	placer   *placer // nil until a reading states its time
	rows     []float32
	// expectsOlder is set while the readings of a message that is newest first are placed.
	expectsOlder bool
}

// New returns a converter. It compiles a resampler, unless Prepared says that there is no need.
func New(from Source, to Target) (_ *Converter, err error) {
	from.Channels = cmp.Or(from.Channels, to.Width)
	if channels := from.Channels; channels != to.Width && (!to.Audio || to.Width != 1) {
		return nil, fault.New(fault.BadChannels, "the signal has %d channels, and the model's input takes %d", channels, to.Width)
	}
	c := &Converter{from: from, to: to, timeName: to.TimeName, last: slices.Repeat([]float32{signal.Empty}, from.Channels)}
	c.parser.Options, err = to.Times.Options(to.TimeName, time.Duration(cmp.Or(from.Rate, to.Rate).Seconds(1e9)))
	if err := cmp.Or(err, c.resampleFrom(from.Rate)); err != nil {
		return nil, err
	}
	return c, nil
}

// resampleFrom chooses the resampler for frames at a rate, which is the target's if it is unknown.
func (c *Converter) resampleFrom(rate signal.Rate) error {
	key, needed := resamplerFor(Source{Rate: rate}, c.to)
	if key == c.key {
		return nil
	}
	c.key, c.resampler = key, nil
	if !needed {
		return nil
	}
	model, err := resamplers.get(key)
	if err != nil {
		return fault.New(fault.BadRate, "cannot resample from %v to %v Hz: %s", rate, c.to.Rate, fault.Text(err))
	}
	c.resampler = model.Open(func(out pulse.Output) { c.resampled = append(c.resampled, out.Floats...) })
	return nil
}

// Prepared reports whether New would return without compiling.
func Prepared(from Source, to Target) bool {
	key, needed := resamplerFor(from, to)
	return !needed || resamplers.has(key)
}

// Append converts whole interleaved frames, and appends the rows that they complete to dst.
// It overwrites frames. On an error nothing is taken, and dst is returned as it was.
func (c *Converter) Append(dst, frames []float32) ([]float32, error) {
	found, err := c.screen(frames)
	c.vast = found.vast
	if err != nil || len(frames) == 0 {
		return dst, err
	}
	count := int64(len(frames) / c.from.Channels)
	switch {
	case c.to.Audio:
	case found.missing || len(c.waiting) > 0:
		frames, err = c.mend(frames)
	default:
		copy(c.last, frames[len(frames)-len(c.last):])
	}
	if err != nil {
		return dst, err
	}
	c.taken += count
	return c.resample(dst, frames)
}

func (c *Converter) resample(dst, frames []float32) ([]float32, error) {
	if c.from.Channels != c.to.Width {
		frames = mixDown(frames, c.from.Channels)
	}
	if c.resampler == nil {
		return append(dst, frames...), nil
	}
	c.resampled = dst
	return c.finish(dst, c.resampler.Write(frames))
}

// Flush ends the input, and appends the rows that are still owed to dst.
func (c *Converter) Flush(dst []float32) (_ []float32, err error) {
	if frames := c.waiting; len(frames) > 0 {
		err = c.stopWaiting(frames)
		if err == nil {
			dst, err = c.resample(dst, frames)
		}
	}
	if c.resampler == nil || err != nil {
		return dst, err
	}
	c.resampled = dst
	return c.finish(dst, c.resampler.Flush())
}

func (c *Converter) finish(dst []float32, err error) ([]float32, error) {
	if err == nil {
		dst = c.resampled
	}
	c.resampled = nil
	return dst, err
}

// Reset makes the converter equal to a new one.
func (c *Converter) Reset() {
	_ = c.resampleFrom(c.from.Rate) // New has shown that it can.
	c.resetRows()
	c.taken, c.mending, c.placer, c.parser.Memory = 0, false, nil, timestamp.Memory{}
	c.last = c.last[:0]
	for range c.from.Channels {
		c.last = append(c.last, signal.Empty)
	}
}

func (c *Converter) resetRows() {
	c.waiting = nil
	if c.resampler != nil {
		c.resampler.Reset()
	}
}

// Vast reports whether the last Append took a sample whose square overflows float32.
func (c *Converter) Vast() bool { return c.vast }

// Refuses reports whether Append would refuse a sample.
func (c *Converter) Refuses(sample float32) bool {
	if NonFinite(sample) {
		return !c.to.ZeroNonFinite && !c.keeps(sample) && !signal.IsEmpty(sample)
	}
	return c.to.Audio && max(sample, -sample) > loudest
}

func (c *Converter) keeps(sample float32) bool { return c.to.KeepNaN && sample != sample }

// findings say whether any sample is vast, is missing from a sensor, or is missing as an empty cell.
type findings struct{ vast, missing, empty bool }

// screen refuses bad frames, and makes the missing samples of sound silent.
func (c *Converter) screen(samples []float32) (found findings, _ error) {
	if len(samples)%c.from.Channels != 0 {
		return found, fault.New(fault.InputShape, "%d samples are not whole frames of %d channels", len(samples), c.from.Channels)
	}
	// Without its sign, a float's bits rise with its magnitude, and on through infinity and NaN.
	const magnitude = 0x7FFF_FFFF
	ordinary := math.Float32bits(vast)
	if c.to.Audio {
		ordinary = math.Float32bits(loudest)
	}
	if SurelyWithin(samples, math.Float32frombits(ordinary)) {
		return found, nil
	}
	for at, sample := range samples {
		switch {
		case math.Float32bits(sample)&magnitude <= ordinary:
		case c.keeps(sample):
			samples[at] = float32(math.NaN()) // It may be Empty, which would be held.
		case c.Refuses(sample):
			return findings{}, refusal(sample, at%c.from.Channels)
		case !NonFinite(sample):
			found.vast = true
		case c.to.Audio:
			found.empty, samples[at] = found.empty || signal.IsEmpty(sample), 0
		default:
			found.empty, found.missing = found.empty || signal.IsEmpty(sample), true
		}
	}
	return found, nil
}

// SurelyWithin reports that no sample is NaN or beyond ±limit, where vector kernels can tell that quickly.
func SurelyWithin(samples []float32, limit float32) bool {
	const worthACall = 128
	if len(samples) < worthACall || kernels.Tier() == "go" {
		return false
	}
	var least, most [1]float32
	kernels.Reduce(kernels.Min, least[:], kernels.Rows{Data: samples}, 1, len(samples))
	kernels.Reduce(kernels.Max, most[:], kernels.Rows{Data: samples}, 1, len(samples))
	return -limit <= least[0] && most[0] <= limit
}

func refusal(sample float32, channel int) error {
	if NonFinite(sample) {
		return fault.New(fault.NonFinite, "a sample of channel %d is %v; send finite values, or set the input's policy to replace them, or to take NaN as missing", channel, sample)
	}
	return fault.New(fault.BadScale, "a sample of channel %d is %v, and audio has a full scale of ±1; divide 16-bit samples by 32768, or send them as s16le", channel, sample)
}

// NonFinite reports whether a sample is NaN or infinite.
func NonFinite(sample float32) bool {
	const exponent = 0x7F80_0000
	return math.Float32bits(sample)&exponent == exponent
}

// mixDown averages in place. It sums in float64, where finite samples cannot overflow.
func mixDown(frames []float32, channels int) []float32 {
	mono := frames[:len(frames)/channels]
	for i := range mono {
		sum := 0.0
		for _, sample := range frames[i*channels:][:channels] {
			sum += float64(sample)
		}
		mono[i] = float32(sum / float64(channels))
	}
	return mono
}
