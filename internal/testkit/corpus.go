// Package testkit holds helpers that the tests of several packages share.
package testkit

import (
	"os"
	"path/filepath"
	"testing"
)

// Corpus returns a path inside the test corpus, and skips the test if PULSE_CORPUS is not set.
func Corpus(t testing.TB, path ...string) string {
	t.Helper()
	root := os.Getenv("PULSE_CORPUS")
	if root == "" {
		t.Skip("PULSE_CORPUS is not set")
	}
	return filepath.Join(append([]string{root}, path...)...)
}
