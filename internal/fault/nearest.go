package fault

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	shownAlternatives = 12
	comparedRunes     = 64
)

// Nearest returns the names in order of their likeness to name.
func Nearest(name string, names []string) []string {
	distances := make(map[string]int, len(names))
	for _, other := range names {
		distances[other] = editDistance(name, other)
	}
	return slices.SortedFunc(slices.Values(names), func(a, b string) int {
		return cmp.Or(cmp.Compare(distances[a], distances[b]), cmp.Compare(a, b))
	})
}

// Alternatives lists names for a message, nearest to name first.
func Alternatives(name string, names []string) string {
	sorted := Nearest(name, names)
	switch {
	case len(sorted) == 0:
		return "none"
	case len(sorted) > shownAlternatives:
		return fmt.Sprintf("%s and %d more", strings.Join(sorted[:shownAlternatives], ", "), len(sorted)-shownAlternatives)
	}
	return strings.Join(sorted, ", ")
}

func editDistance(from, to string) int {
	a, b := []rune(strings.ToLower(from)), []rune(strings.ToLower(to))
	a, b = a[:min(len(a), comparedRunes)], b[:min(len(b), comparedRunes)]
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		diagonal := row[0]
		row[0] = i + 1
		for j := range b {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
