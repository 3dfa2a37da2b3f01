package cli

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/kernels"
)

func tool(run func() error, args ...string) *cobra.Command {
	root, group := &cobra.Command{Use: "tool"}, &cobra.Command{Use: "group"}
	group.AddCommand(&cobra.Command{Use: "work", Args: cobra.NoArgs, RunE: func(*cobra.Command, []string) error { return run() }})
	root.AddCommand(group)
	root.SetArgs(args)
	return root
}

func outcome(ctx context.Context, root *cobra.Command) (int, string) {
	var text bytes.Buffer
	root.SetOut(&text)
	root.SetErr(&text)
	return Execute(ctx, root), text.String()
}

func TestALongListOfFaultsIsAbridged(t *testing.T) {
	long := func() error {
		return fault.New(fault.BadOption, "columns %s: choose one%s", strings.Repeat("é, ", 100_000), strings.Repeat("\n  a fault", 100_000))
	}
	_, text := outcome(t.Context(), tool(long, "group", "work"))
	assert.Less(t, len(text), 3000)
	assert.Contains(t, text, ": choose one\n")
	assert.Contains(t, text, "and 99941 more lines")
	_, text = outcome(t.Context(), tool(long, "group", "work", "--verbose"))
	assert.Equal(t, 100_000, strings.Count(text, "a fault"))
}

func TestAFailureIsOneCodedMessage(t *testing.T) {
	wrapped := func() error { return fault.Wrap(errors.New("disk full"), fault.CannotSave, "out.wav") }
	status, text := outcome(t.Context(), tool(wrapped, "group", "work"))
	assert.Equal(t, ExitFailure, status)
	assert.Equal(t, "tool: saving.failed: out.wav: disk full\n", text)

	_, text = outcome(t.Context(), tool(wrapped, "group", "work", "--verbose"))
	assert.Equal(t, "tool: saving.failed: out.wav: disk full\n  caused by: disk full\n", text)
}

func TestAFailureToPrintIsNoBug(t *testing.T) {
	full := func() error { return &fs.PathError{Op: "write", Path: "/dev/stdout", Err: errors.New("disk full")} }
	_, text := outcome(t.Context(), tool(full, "group", "work"))
	assert.Contains(t, text, "tool: saving.failed: ")
}

func TestAPanicShowsItsStackOnlyWhenAsked(t *testing.T) {
	panics := func() error { panic("oops") }
	status, text := outcome(t.Context(), tool(panics, "group", "work"))
	assert.Equal(t, ExitFailure, status)
	assert.Regexp(t, `^tool: running.internal: oops;.*\n$`, text)

	_, text = outcome(t.Context(), tool(panics, "group", "work", "--verbose"))
	assert.Contains(t, text, "goroutine")
}

func TestMisuseIsCoded(t *testing.T) {
	for _, args := range [][]string{{"gruop"}, {"group", "walk"}, {"group", "work", "extra"}, {"group", "work", "--unknown"}} {
		status, text := outcome(t.Context(), tool(func() error { return nil }, args...))
		assert.Equal(t, ExitUsage, status, args)
		assert.Regexp(t, `(?s)^tool: config.usage: .*--help\n$`, text)
	}
}

func TestAnInterruptIsNoBug(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	status, text := outcome(ctx, tool(ctx.Err, "group", "work"))
	assert.Equal(t, ExitInterrupted, status)
	assert.Contains(t, text, string(fault.Interrupted))
}

func TestVersionNamesTheKernels(t *testing.T) {
	status, text := outcome(t.Context(), tool(nil, "--version"))
	assert.Zero(t, status)
	assert.Contains(t, text, "kernels "+kernels.Tier())
}

func TestUnknownKernelsAreReported(t *testing.T) {
	if testing.Short() {
		t.Skip("it starts a second process, which an emulator cannot")
	}
	if kernels.Err() != nil {
		Main(tool(func() error { return nil }, "group", "work"))
	}
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "PULSE_KERNELS=sse9")
	text, err := child.CombinedOutput()
	require.Error(t, err)
	assert.Equal(t, ExitFailure, child.ProcessState.ExitCode())
	assert.Contains(t, string(text), `tool: config.kernels: PULSE_KERNELS is "sse9"`)
}
