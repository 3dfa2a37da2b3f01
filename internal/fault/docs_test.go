package fault

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the table of codes in docs/errors.md")

var phases = []string{"lookup", "import", "typing", "pulsing", "planning", "config", "input", "running", "transport", "saving"}

func TestTheDocsListEveryCode(t *testing.T) {
	const path, header = "../../docs/errors.md", "| code | meaning |\n|---|---|\n"
	meanings, table, listed := Meanings(), header, 0
	for _, phase := range phases {
		for _, code := range slices.Sorted(maps.Keys(meanings)) {
			if strings.HasPrefix(string(code), phase+".") {
				table += fmt.Sprintf("| `%s` | %s |\n", code, meanings[code])
				listed++
			}
		}
	}
	require.Len(t, meanings, listed, "a code has an unknown phase")

	page, err := os.ReadFile(path)
	require.NoError(t, err)
	introduction, rows, found := strings.Cut(strings.ReplaceAll(string(page), "\r\n", "\n"), header)
	require.True(t, found, "the page has no table of codes")
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(introduction+table), 0o644))
		return
	}
	require.Equal(t, table, header+rows, "run: go test ./internal/fault -update")
}
