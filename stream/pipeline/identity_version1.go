package pipeline

import (
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/internal/settings"
)

// The identity that Pulsed's first version gave a pipeline covers its settings, and a snapshot does
// not say what those were. So likely settings are tried in turn. A hash that matches proves that all
// else is the same, so no guess can let in another model's state.

// maxBytesTried bounds the text that is hashed for one snapshot, and so the wait for a refusal.
const maxBytesTried = 64 << 20

// earlierIdentities yields what the first version called this pipeline: with the settings that it
// has, with those of its file before any override, and with other numbers in either.
func (l *loader) earlierIdentities(used map[*part][]*pulse.Wire) iter.Seq[string] {
	bases := [][]line{
		l.spell(used, func(p *part) ([]string, string) { return version1Values(p), " " + p.contents }),
		l.spell(used, func(p *part) ([]string, string) { return version1Values(l.asWritten(p)), " " + p.contents }),
	}
	if identityOf(bases[0]) == identityOf(bases[1]) {
		bases = bases[:1]
	}
	return func(yield func(string) bool) {
		tried := 0
		for text := range likelyTexts(bases) {
			if !yield(identityOfText(text)) {
				return
			}
			tried += len(text)
			if tried > maxBytesTried {
				return
			}
		}
	}
}

func version1Values(p *part) []string {
	if p.kind == nil {
		return p.meaning()
	}
	values := p.meaning(p.kind.later...)
	if p.kind.name == "segments" && p.Text("rule") == "silero" && !p.Has("release") {
		return withValue(values, settings.Field{Key: "release"}, "0.35") // Files stated what the rule derives.
	}
	return values
}

// asWritten returns a part as it stands in the file, if overrides have changed only its settings.
func (l *loader) asWritten(p *part) *part {
	if l.written == nil {
		return p
	}
	written := l.written.byName[p.name]
	// Other labels might spell the phrases of a later stage otherwise.
	free := slices.DeleteFunc(p.tunable().Keys(), func(key string) bool { return key == "labels" })
	if written == nil || written.kind != p.kind || !slices.Equal(written.meaning(free...), p.meaning(free...)) {
		return p
	}
	return written
}

// likelyTexts yields each base, and then each with one line's numbers changed, the roundest first.
// A text is valid until the next.
func likelyTexts(bases [][]line) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for _, changes := range []func(line) iter.Seq[[]string]{nil, oneChanged(2), bothThresholdsChanged, oneChanged(3)} {
			for _, lines := range bases {
				if !eachText(lines, changes, yield) {
					return
				}
			}
		}
	}
}

// eachText yields the text for every change to one of the lines or, given no changes, the text as it is.
func eachText(lines []line, changes func(line) iter.Seq[[]string], yield func([]byte) bool) (more bool) {
	var whole, text []byte
	starts := []int{0}
	for _, l := range lines {
		whole = l.appendTo(whole)
		starts = append(starts, len(whole))
	}
	if changes == nil {
		return yield(whole)
	}
	for i, l := range lines {
		for l.values = range changes(l) {
			text = append(l.appendTo(append(text[:0], whole[:starts[i]]...)), whole[starts[i+1]:]...)
			if !yield(text) {
				return false
			}
		}
	}
	return true
}

// oneChanged gives one numeric setting each value of up to so many digits, or none.
func oneChanged(digits int) func(line) iter.Seq[[]string] {
	numbers := append(roundNumbers(digits, 1), "0", "")
	return func(l line) iter.Seq[[]string] {
		return func(yield func([]string) bool) {
			for _, field := range l.tunable {
				if !field.Type.IsNumber() {
					continue
				}
				for _, number := range numbers {
					if !yield(withValue(l.values, field, number)) || !yield(withValue(l.values, field, "-"+number)) {
						return
					}
				}
			}
		}
	}
}

// bothThresholdsChanged gives a threshold and its release values such as 0.6 and 0.45, within a factor of ten.
func bothThresholdsChanged(l line) iter.Seq[[]string] {
	const perDecade = 18
	return func(yield func([]string) bool) {
		keys := l.tunable.Keys()
		if !slices.Contains(keys, "release") {
			return
		}
		threshold, release := l.tunable[slices.Index(keys, "threshold")], l.tunable[slices.Index(keys, "release")]
		withThresholds := func(on, off string) []string { return withValue(withValue(l.values, threshold, on), release, off) }
		numbers := roundNumbers(2, 5)
		for i, larger := range numbers {
			for _, smaller := range numbers[max(i-perDecade, 0) : i+1] {
				if !yield(withThresholds(larger, smaller)) || !yield(withThresholds("-"+smaller, "-"+larger)) {
					return
				}
			}
		}
	}
}

// roundNumbers spells, in rising order, the numbers from 0.001 to below 10,000 that have so many digits,
// and whose last digit is a multiple of step.
func roundNumbers(digits, step int) (numbers []string) {
	least := int(math.Pow10(digits - 1))
	for exponent := -3; exponent < 4; exponent++ {
		for mantissa := least; mantissa < 10*least; mantissa += step {
			// One division of whole numbers rounds as reading the decimal does.
			value := float64(mantissa) * math.Pow10(exponent+3) / math.Pow10(digits+2)
			numbers = append(numbers, strconv.FormatFloat(value, 'f', -1, 64))
		}
	}
	return numbers
}

// withValue returns a line's values with one replaced. The default, or "", leaves it out.
func withValue(values []string, field settings.Field, value string) []string {
	prefix := field.Key + "="
	changed := append(make([]string, 0, len(values)+1), values...)
	changed = slices.DeleteFunc(changed, func(other string) bool { return strings.HasPrefix(other, prefix) })
	if value != "" && value != field.Default {
		changed = append(changed, prefix+value)
		slices.Sort(changed)
	}
	return changed
}
