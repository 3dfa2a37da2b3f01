package main

import (
	"fmt"
	"io"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"

	"github.com/pulsed/pulsed/cmd/internal/cli"
)

// A statusLine shows progress on a terminal, and keeps it clear of other text.
type statusLine struct {
	stderr   io.Writer
	terminal bool
	bar      *progressbar.ProgressBar
}

const progressUnits = 1000

func newStatusLine(c *cobra.Command) *statusLine {
	return &statusLine{stderr: c.ErrOrStderr(), terminal: cli.IsTerminal(c.ErrOrStderr())}
}

func (s *statusLine) progress(share float64) {
	if !s.terminal || share < 0 {
		return
	}
	if s.bar == nil {
		s.bar = progressbar.NewOptions(progressUnits, progressbar.OptionSetWriter(s.stderr),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	}
	_ = s.bar.Set(int(share * progressUnits))
}

func (s *statusLine) clear() {
	if s.bar != nil {
		_ = s.bar.Clear()
	}
}

func (s *statusLine) warn(message string) {
	s.clear()
	fmt.Fprintln(s.stderr, "warning:", message)
}
