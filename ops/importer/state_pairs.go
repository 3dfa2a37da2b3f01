package importer

import (
	"regexp"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/pulse"
)

var (
	stateName   = regexp.MustCompile(`(?i)state|cache|hidden|cell|memory|past|^(new_|next_|in_|out_)?[hc](n|x|\d*|_.*)$`)
	lengthName  = regexp.MustCompile(`(?i)(^|[^a-z])i?(len|length)s?($|[^a-z])`)
	historyName = regexp.MustCompile(`(?i)state|cache|past|prev|processed`)
	// Converters number the ports that they do not name.
	numberedPort = regexp.MustCompile(`(?i)^(tf_op_|onnx::|serving_default|.*PartitionedCall)|^(x|y|in|out|inputs?|outputs?|args?|identity|)([_.:]?\d+)+$`)
	nameWord     = regexp.MustCompile(`[A-Z]*[a-z]+|[A-Z]+|\d+`)
	// These words tell the two ends of a pair apart.
	endWord = regexp.MustCompile(`^(in|input|out|output|new|old|next|prev|previous|past|present|initial|init|final|updated|n|r)$`)
)

// LikelyCarry proposes state pairs for a step model: first those whose names correspond, and then
// those that the graph connects. It takes the first input and the first output to be the signal,
// unless their names say otherwise. It leaves out a pair that is more likely to be something else.
func (f *File) LikelyCarry() map[string]string {
	pairs, inputs, outputs := map[string]string{}, f.Inputs(), f.Outputs()
	const maxPorts = 512
	if len(inputs) < 2 || len(outputs) < 2 || len(inputs)+len(outputs) > maxPorts {
		return pairs
	} else if TakesFrames(f) {
		return f.nearestPairs(inputs, outputs)
	}
	signal, inputs := splitSignal(inputs)
	_, outputs = splitSignal(outputs)
	inputs = slices.DeleteFunc(inputs, func(in Port) bool { return !mayBeState(in, signal) })

	// The input with the fewest candidates chooses first; among equals, exporters keep the order.
	pairUp := func(goTogether func(in, out Port) bool) {
		candidates := map[string][]string{}
		for _, in := range inputs {
			for _, out := range outputs {
				if mayReturnTo(in, out) && goTogether(in, out) {
					candidates[in.Name] = append(candidates[in.Name], out.Name)
				}
			}
		}
		slices.SortStableFunc(inputs, func(a, b Port) int { return len(candidates[a.Name]) - len(candidates[b.Name]) })
		inputs = slices.DeleteFunc(inputs, func(in Port) bool {
			free := slices.IndexFunc(candidates[in.Name], func(output string) bool { return pairs[output] == "" })
			if free >= 0 {
				pairs[candidates[in.Name][free]] = in.Name
			}
			return free >= 0
		})
	}
	for _, stem := range []func(string) string{stemOf, func(name string) string { return strings.TrimSuffix(stemOf(name), " 0") }} {
		stems := map[string]string{}
		for _, port := range slices.Concat(inputs, outputs) {
			stems[port.Name] = stem(port.Name)
		}
		pairUp(func(in, out Port) bool {
			return stems[in.Name] == stems[out.Name] && !numberedPort.MatchString(in.Name)
		})
	}
	reached := map[string]map[string]int{}
	for _, in := range inputs {
		reached[in.Name] = f.format.Distances(in.Name)
	}
	pairUp(func(in, out Port) bool {
		if in.Type != pulse.Float32 && !stateName.MatchString(in.Name) || isLength(out) {
			return false
		}
		unnamed := numberedPort.MatchString(in.Name) && numberedPort.MatchString(out.Name)
		_, connected := reached[in.Name][out.Name]
		return connected && (unnamed || stateName.MatchString(in.Name) || stateName.MatchString(out.Name))
	})
	return pairs
}

func splitSignal(ports []Port) (signal Port, others []Port) {
	at := max(slices.IndexFunc(ports, func(v Port) bool { return !stateName.MatchString(v.Name) }), 0)
	signal = ports[at]
	return signal, slices.Delete(ports, at, at+1)
}

// isLength recognises the length of one call's signal. One that says how much came before is state.
func isLength(port Port) bool {
	return lengthName.MatchString(port.Name) && !historyName.MatchString(port.Name)
}

// mayBeState rules out the lengths of a batch's signals, and inputs that run along the signal's time.
func mayBeState(in, signal Port) bool {
	if isLength(in) {
		return false
	}
	for _, axis := range timeAxes(signal) {
		if name := signal.AxisNames[axis]; !madeUpName.MatchString(name) && slices.Contains(in.AxisNames, name) {
			return stateName.MatchString(in.Name)
		}
	}
	return true
}

func mayReturnTo(in, out Port) bool {
	mayEqual := func(a, b pulse.Dim) bool { return a == b || !a.Known() || !b.Known() }
	return out.Type == in.Type && (out.Shape == nil || slices.EqualFunc(in.Shape, out.Shape, mayEqual))
}

// stemOf returns what the names at both ends of a pair share, such as "cache len" for next_cache_len.
func stemOf(name string) string {
	var words []string
	for _, word := range nameWord.FindAllString(name, -1) {
		word = strings.ToLower(word)
		if word == "hn" || word == "cn" {
			words = append(words, word[:1])
		} else if !endWord.MatchString(word) {
			words = append(words, word)
		}
	}
	return strings.Join(words, " ")
}
