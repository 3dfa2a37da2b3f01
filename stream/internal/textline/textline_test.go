package textline

import (
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
)

func TestLineEndsAndMarks(t *testing.T) {
	for _, text := range []string{"a\n\nb", "a\r\n\r\nb\r\n", "a\r\rb\r", "\ufeffa\r\n\nb\n", "\xff\xfea\x00\n\x00\n\x00b\x00"} {
		var lines []string
		for scanner := NewScanner(iotest.OneByteReader(strings.NewReader(text)), 10); scanner.Scan(); {
			lines = append(lines, scanner.Text())
		}
		assert.Equal(t, []string{"a", "", "b"}, lines, "%q", text)
	}
}
