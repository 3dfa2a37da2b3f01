package pipeline

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/pulsed/pulsed/internal/settings"
	"github.com/pulsed/pulsed/pulse"
)

// Snapshots bear these identities, so what goes into them is a stored format.

// identity hashes what the pipeline computes: neither its comments and style, nor where its files lie.
func (l *loader) identity(used map[*part][]*pulse.Wire, describe func(*part) string) string {
	hash := sha256.New()
	for _, p := range l.inputs {
		fmt.Fprintf(hash, "input %s %v %s\n", p.name, p.signals[0].row(), p.Meaning("columns", "channels"))
	}
	for _, name := range slices.Sorted(maps.Keys(l.byName)) {
		if p := l.byName[name]; p.kind != nil && used[p] != nil {
			fmt.Fprintf(hash, "%s %s %s", p.kind.name, p.name, describe(p))
			for _, source := range p.reads {
				fmt.Fprintf(hash, " %s.%d", source.name, source.index)
			}
			fmt.Fprintln(hash)
		}
	}
	for _, out := range l.outputs {
		fmt.Fprintf(hash, "output %s %s\n", out.name, out.ref.Text)
	}
	return fmt.Sprintf("pipeline %x", hash.Sum(nil))
}

// meaning spells a stage's values, but for its wiring, its paths and the given keys.
func meaning(values settings.Values, except []string) string {
	return values.Meaning(append([]string{"from", "file", "labels_file"}, except...)...)
}

// structureOf describes a stage without its settings.
func structureOf(p *part) string {
	if p.kind.tunable != nil {
		return meaning(p.Values, p.kind.tunable) // All that a decision reads from files is labels.
	}
	return meaning(p.Values, nil) + " " + p.contents + p.spelling
}

// earlierIdentities returns what Pulsed's first version, whose hash covered the settings, called
// this pipeline: with the settings that it has now, and with those of its file, before any override.
func (l *loader) earlierIdentities(used map[*part][]*pulse.Wire) []string {
	describe := func(p *part, values settings.Values) string { return meaning(values, p.kind.later) + " " + p.contents }
	asLoaded := func(p *part) string { return describe(p, p.Values) }
	asWritten := func(p *part) string {
		if l.written == nil {
			return asLoaded(p)
		}
		written := l.written.byName[p.name]
		// Other labels might spell the phrases of a later stage otherwise.
		free := slices.DeleteFunc(slices.Clone(p.kind.tunable), func(key string) bool { return key == "labels" })
		if written.kind != p.kind || meaning(written.Values, free) != meaning(p.Values, free) {
			return asLoaded(p)
		}
		return describe(p, written.Values)
	}
	return []string{l.identity(used, asLoaded), l.identity(used, asWritten)}
}
