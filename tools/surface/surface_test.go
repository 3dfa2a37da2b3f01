package surface

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
)

var update = flag.Bool("update", false, "add new names to the records; removing one takes an edit by hand")

func readRecord(t *testing.T, file string) []string {
	return strings.FieldsFunc(read(t, file), func(r rune) bool { return r == '\n' || r == '\r' })
}

// requireRecorded checks that a record, of one name per line, holds all that is promised and only what exists.
func requireRecorded(t *testing.T, file string, promised, existing []string) {
	recorded := readRecord(t, file)
	missingFrom := func(list, names []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(list, name) })
	}
	require.Empty(t, missingFrom(existing, recorded), "these are gone or changed, which breaks users' programs")
	if *update {
		all := slices.Sorted(slices.Values(slices.Concat(recorded, promised)))
		require.NoError(t, os.WriteFile(file, []byte(strings.Join(slices.Compact(all), "\n")+"\n"), 0o600))
		return
	}
	require.Empty(t, missingFrom(recorded, promised), "these are new; if they are meant to stay for good, run: go test ./tools/surface -update")
}

func TestErrorCodes(t *testing.T) {
	var codes []string
	for code := range fault.Meanings() {
		codes = append(codes, string(code))
	}
	requireRecorded(t, "codes.txt", codes, codes)
}

var (
	flagLine    = regexp.MustCompile(`(?m)^ +((?:-\w, )?--[\w-]+)`)
	commandList = regexp.MustCompile(`(?s)Available Commands:\n(.*?)\n\n`)
)

func TestFlags(t *testing.T) {
	folder := t.TempDir()
	run(t, "go", "build", "-o", folder, "./cmd/...")
	var names []string
	var visit func(command ...string)
	visit = func(command ...string) {
		help := run(t, filepath.Join(folder, command[0]), slices.Concat(command[1:], []string{"--help"})...)
		names = append(names, strings.Join(command, " "))
		for _, match := range flagLine.FindAllStringSubmatch(help, -1) {
			names = append(names, strings.Join(command, " ")+" "+match[1])
		}
		if match := commandList.FindStringSubmatch(help); match != nil {
			for line := range strings.Lines(match[1]) {
				visit(append(slices.Clone(command), strings.Fields(line)[0])...)
			}
		}
	}
	visit("pulse")
	visit("pulse-bench")
	requireRecorded(t, "flags.txt", names, names)
}
