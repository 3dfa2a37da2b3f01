package importer

import (
	"maps"
	"math"

	"github.com/pulsed/pulsed/pulse"
)

// PaddedFormat is a format whose models may take the length of each lane of a padded batch.
type PaddedFormat interface {
	Format
	// LengthInputs names the inputs that Build reads as the signal's length, if they are set past any signal.
	LengthInputs() []string
}

// withOpenLengths sets the length inputs of a sequence model past any signal, unless they have another use.
func (f *File) withOpenLengths(opts Options) Options {
	format, padded := f.format.(PaddedFormat)
	if !padded {
		return opts
	}
	for _, name := range format.LengthInputs() {
		if _, timed := opts.Axes[name]; opts.Set[name] == nil && !timed {
			opts.Set = maps.Clone(opts.Set)
			opts.Set[name] = pulse.Ints([]int64{math.MaxInt32})
		}
	}
	return opts
}
