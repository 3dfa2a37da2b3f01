package lexicon

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
)

var letters = strings.Split(`abcdefghijklmnopqrstuvwxyzéя语音,;"=1 `, "")

func read(text string, tokens []string, options Options) (*Lexicon, error) {
	return Read(strings.NewReader(text), "words.txt", tokens, options)
}

func TestSpelling(t *testing.T) {
	for _, c := range []struct{ tokens, phrase, want string }{
		{"_/turn/on/turn off", "turn  on turn off", "turn/on/turn off"},
		{"a/ab/bc", "abc", "a/bc"},
		{"a/b/ab", "abab", "ab/ab"},
		{"n/o/ /|", "on no", "o/n/ /n/o"},
		{"n/o/|", "on no", "o/n/|/n/o"},
		{"n/o/<space>", "o n", "o/<space>/n"},
		{"turn/on/▁tu/rn/▁on/|", "turn on", "▁tu/rn/▁on"},
		{"▁/o/n", "on o", "▁/o/n/▁/o"},
		{"▁/▁ok/语/音", "语音 ok", "语/音/▁ok"},
		{"▁ok/语/音", "ok 语音", "▁ok/语/音"},
		{"é", "e\u0301", "é"},
		{"e/\u0301", "é", "e/\u0301"},
	} {
		tokens := strings.Split(c.tokens, "/")
		l, err := read(c.phrase+",1", tokens, Options{})
		require.NoError(t, err, c.phrase)
		var got []string
		for _, id := range l.Spellings()[0] {
			got = append(got, tokens[id])
		}
		assert.Equal(t, c.want, strings.Join(got, "/"))
	}
}

func TestBacktrackingIsNotExponential(t *testing.T) {
	_, err := read(strings.Repeat("a", 4000)+"b,1", []string{"a", "aa", "aaa"}, Options{})
	assert.ErrorContains(t, err, `no token fits at "b"`)
}

func TestFormsGiveOneResult(t *testing.T) {
	for _, text := range []string{
		"well, then,1200\n语音 я,0\n",
		"\ufeffPhrase,Frequency\r\n\"well, then\", 1.2E+03\r\n\r\n 语音\u00a0я ,\"0\",\r\n,,\r\n",
		"sep=;\nwell, then;1200.0;\n语音 я;0;",
		"well, then\t1200\r语音 я\t0\r",
	} {
		l, err := read(text, letters, Options{})
		require.NoError(t, err, text)
		assert.Equal(t, []any{2, 1, 2, 0}, []any{l.Len(), l.ID("well,  then"), l.ID("语音 я"), l.ID("well")}, text)
		assert.Equal(t, []string{"", "well, then", "语音 я", ""}, []string{l.Phrase(0), l.Phrase(1), l.Phrase(2), l.Phrase(3)})
		assert.Equal(t, []int64{1200, 0}, []int64{l.Frequency(1), l.Frequency(-1)})
		assert.Empty(t, l.Warnings())
	}
}

func TestEveryFaultyLineIsReported(t *testing.T) {
	_, err := read("go,1\nna 9,1\n\nStop,2\n", letters, Options{})
	require.ErrorIs(t, err, fault.Unspellable)
	assert.ErrorContains(t, err, `words.txt:2: "na 9" cannot be spelled, since no token fits at "9"; respell`)
	assert.ErrorContains(t, err, `words.txt:4: "Stop" cannot be spelled, since no token fits at "Stop"; turn on case folding`)

	for text, cause := range map[string]string{
		"go\n":                    `:1: "go" has no frequency`,
		"go,1\na,1.000\n":         `:2: the frequency "1.000"`,
		"go,-1":                   `the frequency "-1"`,
		"go,1\n,3":                ":2: the phrase is empty",
		"caf\xe9,1":               "not UTF-8",
		"phrase,frequency\n":      "no phrases",
		strings.Repeat("a", 5000): "limit of 4096",
	} {
		_, err := read(text, letters, Options{})
		require.ErrorIs(t, err, fault.BadLexicon, cause)
		assert.ErrorContains(t, err, cause)
	}
}

func TestCaseFolding(t *testing.T) {
	for _, c := range []struct {
		tokens, warning string
		want            []int32
	}{{"<BLK> g o", "", []int32{1, 2}}, {"O G", "in capitals", []int32{1, 0}}, {"G O g o", "both cases", []int32{2, 3}}} {
		l, err := read("Go,2\n", strings.Fields(c.tokens), Options{FoldCase: true})
		require.NoError(t, err)
		assert.Equal(t, [][]int32{c.want}, l.Spellings())
		assert.Equal(t, "Go", l.Phrase(l.ID("gO")))
		assert.Equal(t, c.warning != "", len(l.Warnings()) > 0)
		assert.Contains(t, strings.Join(l.Warnings(), ""), c.warning)
	}
}

func TestRepeatsAreMerged(t *testing.T) {
	l, err := read("go,2\nGO,3\nstop,1\n", letters, Options{FoldCase: true})
	require.NoError(t, err)
	assert.Equal(t, []any{int64(5), 2}, []any{l.Frequency(1), l.ID("stop")})
	assert.Contains(t, l.Warnings()[0], "words.txt:2")
}

func TestASpreadsheetsTotalIsNoPhrase(t *testing.T) {
	for text, phrases := range map[string]int{
		"go,2\nstop,3\ntotal,5": 2, "go;2\nstop;3\n\nGrand Total;5\n;\n": 2,
		"go,2\nstop,3\ntotal,4": 3, "go,1\ntotal,1": 2, "go,1\nstop,1\ntotal,2\nup,1": 4, "go,1\nstop,1\ntotal,1\ntotal,1": 3,
	} {
		l, err := read(text, letters, Options{})
		require.NoError(t, err)
		assert.Equal(t, phrases, l.Len(), text)
		folder := t.TempDir()
		require.NoError(t, l.Save(folder))
		again, err := Load(folder, letters, Options{})
		require.NoError(t, err)
		assert.Equal(t, l.entries, again.entries, text)
	}
}

func FuzzSaveLoadsBackEqual(f *testing.F) {
	f.Add("a,1,2\n\"\"\"b\"\"\",3\nsay \"é\", я,4\n,,5\nphrase,6\nsep=,7")
	f.Add("a,b;1\nc;1;2\n")
	f.Fuzz(func(t *testing.T, text string) {
		l, err := read(text, letters, Options{FoldCase: true})
		if err != nil {
			require.NotEmpty(t, fault.CodeOf(err, ""))
			return
		}
		folder := t.TempDir()
		require.NoError(t, l.Save(folder))
		require.FileExists(t, filepath.Join(folder, "ngram.txt"))
		again, err := Load(folder, letters, Options{FoldCase: true})
		require.NoError(t, err)
		require.Equal(t, l.entries, again.entries)
	})
}

func TestLoadTokens(t *testing.T) {
	load := func(name, text string) ([]string, error) {
		path := filepath.Join(t.TempDir(), name)
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		return LoadTokens(path)
	}
	for name, text := range map[string]string{
		"plain.txt":    "\ufeff<blk>\r\n \r\n\r\n7 \r\n\r\n",
		"numbered.txt": "7 3\n<blk>\t0\n\n  1\n",
		"a.vocab":      "<blk>\t0\n \t0\n\t-1\n7\t-2.5\n",
		"list.json":    `["<blk>", " ", "", "7"]`,
		"map.json":     "\ufeff" + `{"7": 3, "<blk>": 0, " ": 1}`,
	} {
		tokens, err := load(name, text)
		require.NoError(t, err, name)
		assert.Equal(t, []string{"<blk>", " ", "", "7"}, tokens, name)
	}
	labels, err := load("labels.txt", "class 1\nclass 2\n")
	require.NoError(t, err)
	assert.Equal(t, []string{"class 1", "class 2"}, labels)

	for text, cause := range map[string]string{"": "no tokens", "a 0\nb 0": ":2: \"a\" and \"b\"", "a 0\nb 1\nc": ":3: \"c\" has no id", "a 0\nb 99999999999": "not from 0"} {
		_, err := load("tokens.txt", text)
		require.ErrorIs(t, err, fault.BadLexicon)
		assert.ErrorContains(t, err, cause)
	}
}

func TestLongListsOfFaultsAndRepeatsAreCutShort(t *testing.T) {
	_, err := read(strings.Repeat("no frequency\n", 100_000), letters, Options{})
	require.ErrorContains(t, err, "100000 of the lexicon's lines")
	assert.ErrorContains(t, err, "words.txt:20:")
	assert.ErrorContains(t, err, "and 99980 more")
	assert.Equal(t, 21, strings.Count(err.Error(), "\n"))

	l, err := read(strings.Repeat("go,1\n", 1001), letters, Options{})
	require.NoError(t, err)
	assert.EqualValues(t, 1001, l.Frequency(1))
	require.Len(t, l.Warnings(), 21)
	assert.Contains(t, l.Warnings()[20], "980 more lines")
}
