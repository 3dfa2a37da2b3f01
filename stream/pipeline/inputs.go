package pipeline

import (
	"math"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/internal/settings"
	"github.com/pulsed/pulsed/stream/signal"
)

var inputFields = settings.Fields{
	key("rate", settings.Int(1, signal.MaxRate), "", "Rows per second. Input at another rate is resampled. Without it nothing is, and an event's time counts rows."),
	key("audio", settings.Bool(), "false", "The input is sound with a full scale of ±1: its default format is s16le, and several channels are mixed down to one."),
	key("channels", settings.Int(1, signal.MaxChannels), "", "Values in a row. The default is the number of `columns`, or 1."),
	key("columns", settings.ListOf(settings.Text(), 1, signal.MaxChannels), "", "The CSV columns to read, in the order of the channels."),
	key("non_finite", settings.Choice("refuse", "zero", "missing"), "refuse", "Whether a NaN or infinite sample ends the stream with an error, or is replaced by zero. `missing` passes NaN on, for [a model that expects it](scikit-learn.md#missing-values)."),
	key("fill_gaps", settings.Int(0, 1<<24), "0", "The longest gap in a live stream, in rows, that is filled with zeros. A longer one resets the stream."),
}

// declareInputs gives each input its signal. T counts ticks of the slowest clock at which every
// input has whole rows.
func (l *loader) declareInputs() {
	var ticks int64
	for _, p := range l.inputs {
		ticks = sym.GCD(ticks, int64(p.Int("rate")))
	}
	l.ticksPerSecond = math.Max(float64(ticks), 1)
	for _, p := range l.inputs {
		columns := p.Node("columns").Texts()
		channels := max(p.Int("channels"), len(columns), 1)
		switch {
		case !p.sound:
		case !p.Has("rate") && (p.Bool("audio") || len(l.inputs) > 1):
			l.faults.Add(p.place, "%s: found no key rate; expected it, for audio and for each of several inputs", p.name)
		case p.Has("channels") && columns != nil && p.Int("channels") != len(columns):
			l.faults.Add(p.Node("channels").Place, "%s.channels: found %d; expected %d, the number of columns", p.name, p.Int("channels"), len(columns))
		default:
			length := sym.T().Times(max(p.Int("rate")/int(l.ticksPerSecond), 1))
			fact := pulse.Fact{Type: pulse.Float32, Shape: withRow(length, withoutOnes([]int{channels}))}
			p.signals = []series{{Wire: &pulse.Wire{Fact: fact}, audio: p.Bool("audio"), channels: columns}}
		}
	}
}

func (p *part) streamInput() stream.Input {
	policy := map[string]stream.NonFinite{"zero": stream.ZeroNonFinite, "missing": stream.NaNIsMissing}[p.Text("non_finite")]
	return stream.Input{Rate: p.Int("rate"), Audio: p.Bool("audio"), NonFinite: policy, FillGaps: p.Int("fill_gaps")}
}
