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
	// MaxID is the length of the longest id.
	MaxID = 64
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

// CheckID returns a coded error unless id may name a stream.
func CheckID(id string) error {
	if Plain(id) {
		return nil
	}
	return fault.New(fault.BadStreamID, "the stream id %.80q is not valid; use 1 to %d ASCII letters, digits, '_' or '-'", id, MaxID)
}

// Literal reports whether name is exactly one token of a subject, with no meaning of its own there.
func Literal(name string) bool {
	special := func(r rune) bool { return r == '.' || r == '*' || r == '>' || r == ' ' || !unicode.IsPrint(r) }
	return name != "" && len(name) <= maxToken && utf8.ValidString(name) && !strings.ContainsFunc(name, special)
}
