package stream

import (
	"time"

	"github.com/pulsed/pulsed/ops/decision"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/convert"
	"github.com/pulsed/pulsed/stream/signal"
	"github.com/pulsed/pulsed/stream/timestamp"
)

// Input declares what one input of a model expects, so that a stream in another form can be
// converted to it. The zero value takes float samples as they come.
type Input struct {
	// Rate is the rows per second that the model expects. Zero means unknown: nothing is resampled.
	Rate int
	// Audio makes s16le the default format, and lets several channels be mixed down to a mono input.
	// Otherwise the default is f32le, and the number of channels must equal the port's width.
	Audio bool
	// NonFinite says what becomes of NaN and infinite samples.
	NonFinite NonFinite
	// FillGaps is the longest gap, in rows at the model's rate, that is filled: with silence, or a
	// sensor's last values. A longer one resets the stream.
	FillGaps int
	// SilentAfter, if more than 0, says that the input may be absent, as the far end of a call is. The
	// other inputs wait this long for it, and then silence stands in.
	SilentAfter time.Duration
	// Per makes the rate a fraction: Rate rows in Per seconds. Zero means 1.
	Per int
	// Columns names the CSV columns or JSON fields that hold the channels, with a newline between two.
	Columns string
	// Time names the column or field that holds each reading's time. The default is one with a name such as "ts".
	Time string
	// TimeUnit is s, ms, us or ns, TimeZone a name such as Europe/Berlin, and DateOrder day_first or
	// month_first. Each may be empty, and says what the times leave open.
	TimeUnit, TimeZone, DateOrder string
	// KaldiResampler chooses the short filter that speech recognisers were trained with.
	KaldiResampler bool
}

// RateOf returns an input's Rate and Per as one value.
func RateOf(in Input) signal.Rate { return signal.NewRate(int64(in.Rate), int64(in.Per)) }

// NeedsRate reports whether a model measures seconds though its input has no rate, so that a row counts as one.
func NeedsRate(model *pulse.Model, in Input) bool {
	return in.Rate == 0 && model != nil && model.Seconds(1) == 1 && decision.MeasuresSeconds(model.Settings())
}

// NonFinite is a policy for NaN and infinite samples, which would otherwise stay in a model's state.
type NonFinite int

const (
	// RefuseNonFinite ends the stream with a coded error.
	RefuseNonFinite NonFinite = iota
	// ZeroNonFinite replaces each such sample with zero in audio, and otherwise with the channel's last value.
	ZeroNonFinite
	// NaNIsMissing passes NaN on, for a model that takes it as a missing value, and refuses infinities.
	NaNIsMissing
)

// TargetOf returns what the converter needs to know of an input whose rows have so many values.
func TargetOf(in Input, width int) convert.Target {
	return convert.Target{
		Rate: RateOf(in), Width: width, Audio: in.Audio, Kaldi: in.KaldiResampler,
		ZeroNonFinite: in.NonFinite == ZeroNonFinite, KeepNaN: in.NonFinite == NaNIsMissing,
		FillGaps: in.FillGaps,
		TimeName: in.Time, Times: timestamp.Spelling{Unit: in.TimeUnit, Zone: in.TimeZone, Order: in.DateOrder},
	}
}
