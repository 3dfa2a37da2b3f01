package signal_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/stream/signal"
)

func TestAReadingWithNoTimeIsLeftOutWithAWarning(t *testing.T) {
	const csv = "time,v\n1767600000,1\n1767600001,2\nX,9\n1767600002,3\n"
	const lines = `{"ts":1767600000,"v":1}` + "\n" + `{"ts":1767600001,"v":2}` + "\n" + `{"ts":X,"v":9}` + "\n" + `{"ts":1767600002,"v":3}`
	for _, c := range [][3]string{{"a.csv", csv, ""}, {"a.csv", csv, "NaT"}, {"a.jsonl", lines, `""`}, {"a.jsonl", lines, "null"}} {
		path := filepath.Join(t.TempDir(), c[0])
		require.NoError(t, os.WriteFile(path, []byte(strings.Replace(c[1], "X", c[2], 1)), 0o600))
		reader, err := signal.Open(path, signal.ReadOptions{})
		require.NoError(t, err)
		var values []float32
		for range 3 {
			reading, err := signal.LogOf(reader).Next()
			require.NoError(t, err, c)
			values = append(values, reading.Frames...)
		}
		assert.Equal(t, []float32{1, 2, 3}, values, c)
		assert.Contains(t, strings.Join(reader.Warnings(), "\n"), "has no time, so the reading is left out", c)
		require.NoError(t, reader.Close())
	}
}
