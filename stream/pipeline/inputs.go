package pipeline

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/dsp"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/pulse/sym"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/internal/settings"
	"github.com/pulsed/pulsed/stream/signal"
	"github.com/pulsed/pulsed/stream/timestamp"
)

var inputFields = settings.Fields{
	key("rate", rateType, "", "Rows per second, such as `16000`, `12.5` or `22050/256`. Input at another rate is resampled. Without it nothing is, and an event's time counts rows unless a file gives the rate."),
	periodField,
	key("resampler", resamplerType, "clean", "The filter for input at another rate. `kaldi` is the short one that speech recognisers were trained with."),
	key("audio", settings.Bool(), "false", "The input is sound with a full scale of ±1: its default format is s16le, and several channels are mixed down to one."),
	key("channels", settings.Int(1, signal.MaxChannels), "", "Values in a row. The default is the number of `columns`, or 1."),
	key("columns", settings.ListOf(settings.Text(), 1, signal.MaxChannels), "", "The CSV columns to read, in the order of the channels."),
	key("time", settings.Text(), "", "The CSV column or JSON field that holds each reading's time. The default is one with a name such as `time` or `ts`; see [Time](time.md)."),
	key("time_unit", settings.Choice("s", "ms", "us", "ns"), "", "The unit of a time that is a number, if neither its name nor its size shows that."),
	key("time_zone", settings.Text(), "", "The zone of a time with no offset, such as `Europe/Berlin`. The default is UTC."),
	key("date_order", settings.Choice("day_first", "month_first", "year_first"), "", "How to read a date such as 01/02/2026 or 26-01-05."),
	key("non_finite", settings.Choice("refuse", "zero", "missing"), "refuse", "Whether a NaN or infinite sample ends the stream with an error, or is replaced: `zero` gives silence in audio, and holds a sensor's last value. `missing` passes NaN on, for [a model that expects it](model-formats.md#missing-values)."),
	key("fill_gaps", settings.Int(0, 1<<24), "0", "The longest gap, in rows, that is filled with silence or a sensor's last values. A longer one resets the stream. With 0, readings that state their time have [a short gap](time.md#gaps) filled."),
	key("absent", settings.Choice("wait", "silent"), "wait", "With several inputs, whether the others wait for this one, or [silence stands in](protocol.md#several-inputs) while it pauses, as for the far end of a call."),
	key("max_wait", settings.Number(0.001, 10), "0.1", "With `absent: silent`, the seconds that the other inputs of a live stream wait for this one."),
}

// declareInputs gives each input its signal. T counts ticks of the slowest clock at which every
// input has whole rows.
func (l *loader) declareInputs() {
	for _, p := range l.inputs {
		l.ticks = commonRate(l.ticks, p.exactRate())
	}
	l.ticks = cmp.Or(l.ticks, signal.Rate{Count: 1})
	l.ticksPerSecond = l.ticks.Hertz()
	for _, p := range l.inputs {
		columns := p.Node("columns").Texts()
		channels := max(p.Int("channels"), len(columns), 1)
		rows, whole := ratio(cmp.Or(p.exactRate(), l.ticks), l.ticks)
		_, zoneErr := timestamp.Spelling{Zone: p.Text("time_zone")}.Options("", 0)
		switch {
		case !p.sound:
		case zoneErr != nil:
			l.faults.Add(p.Node("time_zone").Place, "%s.time_zone: %s", p.name, fault.Text(zoneErr))
		case !p.Has("rate") && (p.Bool("audio") || len(l.inputs) > 1):
			l.faults.Add(p.place, "%s: found no key rate; expected it, for audio and for each of several inputs", p.name)
		case p.Has("channels") && columns != nil && p.Int("channels") != len(columns):
			l.faults.Add(p.Node("channels").Place, "%s.channels: found %d; expected %d, the number of columns", p.name, p.Int("channels"), len(columns))
		case !slices.ContainsFunc(l.inputs, func(p *part) bool { return p.silentAfter() == 0 }):
			l.faults.Add(p.Node("absent").Place, "%s.absent: found silent for every input; expected one input that is waited for", p.name)
		case whole != 1 || rows > math.MaxInt32:
			l.faults.Add(p.Node("rate").Place, "%s.rate: found %s; expected a rate in a simpler ratio to those of the other inputs", p.name, p.Text("rate"))
		default:
			length := sym.T().Times(int(rows))
			fact := pulse.Fact{Type: pulse.Float32, Shape: withRow(length, withoutOnes([]int{channels}))}
			p.signals = []series{{Wire: &pulse.Wire{Fact: fact}, audio: p.Bool("audio"), channels: columns}}
		}
	}
}

func (p *part) silentAfter() time.Duration {
	if !p.sound || p.Text("absent") != "silent" {
		return 0
	}
	return time.Duration(math.Round(p.Float("max_wait") * float64(time.Second)))
}

func (l *loader) streamInput(p *part) stream.Input {
	policy := map[string]stream.NonFinite{"zero": stream.ZeroNonFinite, "missing": stream.NaNIsMissing}[p.Text("non_finite")]
	rate := p.exactRate()
	return stream.Input{
		Rate: rate.Count, Per: rate.Per, Audio: p.Bool("audio"), NonFinite: policy, FillGaps: p.Int("fill_gaps"),
		Columns: strings.Join(p.Node("columns").Texts(), "\n"), Time: p.Text("time"), KaldiResampler: p.Text("resampler") == "kaldi",
		TimeUnit: p.Text("time_unit"), TimeZone: p.Text("time_zone"), DateOrder: p.Text("date_order"),
		SilentAfter: p.silentAfter(),
	}
}

// beyond returns what lies outside a stage's signals: silence if any comes from sound, and otherwise a sensor's own values.
func (p *part) beyond() dsp.Beyond {
	if p.kind == nil {
		return dsp.Beyond(!p.Bool("audio"))
	}
	if p.fromSound == nil {
		p.fromSound = new(slices.ContainsFunc(p.reads, func(source link) bool { return source.beyond() == dsp.Silence }))
	}
	return dsp.Beyond(!*p.fromSound)
}
