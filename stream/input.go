package stream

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
	// FillGaps is the longest gap, in rows at the model's rate, that is filled with zeros. A longer
	// one resets the stream.
	FillGaps int
}

// NonFinite is a policy for NaN and infinite samples, which would otherwise stay in a model's state.
type NonFinite int

const (
	// RefuseNonFinite ends the stream with a coded error.
	RefuseNonFinite NonFinite = iota
	// ZeroNonFinite replaces each such sample with zero.
	ZeroNonFinite
	// NaNIsMissing passes NaN on, for a model that takes it as a missing value, and refuses infinities.
	NaNIsMissing
)
