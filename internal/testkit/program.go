package testkit

import (
	"bufio"
	"io"
	"math"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Output runs a program, and returns what it prints. It must succeed.
func Output(t testing.TB, program *exec.Cmd) string {
	t.Helper()
	var complaints strings.Builder
	program.Stderr = &complaints
	out, err := program.Output()
	require.NoError(t, err, "%v: %s", program.Args, complaints.String())
	return string(out)
}

// StartUntil starts a program, and returns once it has printed a line with the word. The program is
// killed when the test ends.
func StartUntil(t testing.TB, program *exec.Cmd, word string) {
	t.Helper()
	printed, err := program.StdoutPipe()
	require.NoError(t, err)
	program.Stderr = program.Stdout
	require.NoError(t, program.Start())
	t.Cleanup(func() { _ = program.Process.Kill(); _ = program.Wait() })
	var seen []string
	for lines := bufio.NewScanner(printed); lines.Scan(); {
		seen = append(seen, lines.Text())
		if strings.Contains(lines.Text(), word) {
			go func() { _, _ = io.Copy(io.Discard, printed) }()
			return
		}
	}
	require.Fail(t, "the program ended early", "%v: %q", program.Args, seen)
}

// Vibration returns two interleaved channels at 2,000 Hz, of a shaft that is healthy for one second
// and out of balance for the next.
func Vibration() (samples []float32) {
	r := rand.New(rand.NewPCG(1, 1))
	for i := range 4000 {
		turn := math.Sin(2 * math.Pi * 25 * float64(i) / 2000)
		samples = append(samples, float32((0.2+0.8*float64(i/2000))*turn+0.1*r.NormFloat64()), float32(0.05*turn+0.1*r.NormFloat64()))
	}
	return samples
}
