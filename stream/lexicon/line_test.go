package lexicon

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTitlesCommentsAndThousands(t *testing.T) {
	read := func(text string) (*Lexicon, error) {
		return Read(strings.NewReader(text), "words", []string{"a", "b"}, Options{})
	}
	for _, text := range []string{
		"Word list,\n,\nab,1200\n", "baba\nphrase,count\nab,1200\n", "# Exported: 2026-01-05\nab,1200\n# the end, at last\n",
		"ab,\"1,200\"\n", "ab;1\u00a0200\n", "ab\t1'200\n",
	} {
		l, err := read(text)
		require.NoError(t, err, text)
		assert.Equal(t, []any{1, "ab", int64(1200)}, []any{l.Len(), l.Phrase(1), l.Frequency(1)}, text)
	}
	for text, cause := range map[string]string{
		"baba\n\nab,1\n": "no frequency", "baba,x\n\nab,1\n": "not a whole number", "ab;1,200\nb;1\na;1\n": "not a whole number", "ab,1.200\n": "not a whole number",
	} {
		_, err := read(text)
		assert.ErrorContains(t, err, cause, text)
	}
}
