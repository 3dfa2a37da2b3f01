package cli

import (
	"fmt"
	"strings"
)

const (
	shownLines = 60
	shownRunes = 1000 // of a line
)

// abridge bounds a message that lists what a file holds, such as its faults, nodes or columns.
// A long line keeps its end, since that is where the advice is.
func abridge(message string) string {
	lines := strings.Split(strings.TrimSuffix(message, "\n"), "\n")
	if more := len(lines) - shownLines; more > 1 {
		lines = append(lines[:shownLines], fmt.Sprintf("  and %d more lines, which --verbose shows", more))
	}
	for i, line := range lines {
		if runes := []rune(line); len(runes) > shownRunes {
			lines[i] = string(runes[:shownRunes/2]) + " ... (--verbose shows all) ... " + string(runes[len(runes)-shownRunes/2:])
		}
	}
	return strings.Join(lines, "\n") + "\n"
}
