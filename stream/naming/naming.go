// Package naming says which ids and port names may stand in a NATS subject.
//
// It is an inner package: its names may change in any release.
package naming

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/pulsed/pulsed/internal/fault"
)

const (
	// MaxID is the length of the longest word of an id, and MaxWords the most words.
	MaxID    = 64
	MaxWords = 8
	// maxToken keeps a subject far below a server's limit on a protocol line, past which it hangs up.
	maxToken = 256
)

// Plain reports whether name is 1 to 64 ASCII letters, digits, '_' or '-'.
func Plain(name string) bool {
	for _, c := range []byte(name) {
		if letter := c | 0x20; (letter < 'a' || letter > 'z') && (c < '0' || c > '9') && c != '_' && c != '-' {
			return false
		}
	}
	return name != "" && len(name) <= MaxID
}

// CheckID returns a coded error unless id may name a stream. An id of several words comes from subjects
// that a fleet chose, so each may be any token.
func CheckID(id string) error {
	switch words := strings.Count(id, ".") + 1; {
	case words == 1 && (Plain(id) || Plain(punctuation.Replace(id))):
		return nil
	case words == 1:
		return fault.New(fault.BadStreamID, "the stream id %.80q is not valid; use 1 to %d ASCII letters, digits, '_', '-' or ':'", id, MaxID)
	case words <= MaxWords && allWords(id, func(word string) bool { return len(word) <= MaxID && Literal(word) }):
		return nil
	}
	return fault.New(fault.BadStreamID, "the stream id %.80q is not valid; use up to %d words of 1 to %d bytes, with no space, '*' or '>'", id, MaxWords, MaxID)
}

// punctuation hides the colons of a MAC address, and the "//" with which a server writes a dot of an MQTT topic.
var punctuation = strings.NewReplacer(":", "_", "//", "__")

// Literals reports whether name is one or more tokens of a subject, each of them Literal.
func Literals(name string) bool {
	return strings.Count(name, ".") < MaxWords && allWords(name, Literal)
}

func allWords(name string, fits func(string) bool) bool {
	for word := range strings.SplitSeq(name, ".") {
		if !fits(word) {
			return false
		}
	}
	return true
}

// Literal reports whether name is exactly one token of a subject, with no meaning of its own there.
func Literal(name string) bool {
	if Plain(name) {
		return true
	}
	special := func(r rune) bool { return r == '.' || r == '*' || r == '>' || r == ' ' || !unicode.IsPrint(r) }
	return name != "" && len(name) <= maxToken && utf8.ValidString(name) && !strings.ContainsFunc(name, special)
}
