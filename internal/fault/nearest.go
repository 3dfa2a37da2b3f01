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
		distances[other] = EditDistance(name, other)
	}
	return slices.SortedFunc(slices.Values(names), func(a, b string) int {
		return cmp.Or(cmp.Compare(distances[a], distances[b]), cmp.Compare(a, b))
	})
}

// Misspelt returns the name among names that name seems to be a slip for, or "" if none is that close.
func Misspelt(name string, names []string) string {
	if len(names) == 0 {
		return ""
	}
	// One slip turns a very short word into another word.
	nearest := Nearest(name, names)[0]
	length := max(len(name), len(nearest))
	if slips := EditDistance(name, nearest); slips > min(length/4, 2) {
		return ""
	}
	return nearest
}

// NearestHint returns the end of a message that names what a slip was meant to be, or "".
func NearestHint(name string, names []string) string {
	if meant := Misspelt(name, names); meant != "" {
		return "; the nearest is " + meant
	}
	return ""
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

// EditDistance counts the letters to add, drop, replace or swap with a neighbour, ignoring case.
func EditDistance(from, to string) int {
	a, b := []rune(strings.ToLower(from)), []rune(strings.ToLower(to))
	a, b = a[:min(len(a), comparedRunes)], b[:min(len(b), comparedRunes)]
	older, above, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range a {
		older, above, row = above, row, older
		row[0] = i + 1
		for j := range b {
			row[j+1] = min(above[j], above[j+1], row[j]) + 1
			if a[i] == b[j] {
				row[j+1] = above[j]
			} else if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
