package main

import (
	"fmt"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/pulsed/pulsed/internal/cli"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/offline"
	"github.com/pulsed/pulsed/stream/signal"
)

// jobFlags are the flags of the commands that run a MODEL on an INPUT.
type jobFlags struct {
	cli.ModelFlags
	kind, format, separator, decimal string
	columns                          []string
	inputRate                        float64
}

func (f *jobFlags) register(flags *pflag.FlagSet) {
	f.Register(flags)
	flags.StringVar(&f.kind, "from", "", "read the input as `KIND`: wav, flac, raw, csv, npy or npz (default by signature, then extension)")
	flags.StringVar(&f.format, "format", "", "read raw PCM in this `FORMAT`, such as 's16le;rate=16000;channels=1'")
	flags.Float64Var(&f.inputRate, "input-rate", 0, "take the input to have `HZ` steps a second, whatever it says")
	flags.StringSliceVar(&f.columns, "columns", nil, "read the CSV columns with these `NAMES`, in order, or these channels of other files, from 1")
	flags.StringVar(&f.separator, "separator", "", "the `CHARACTER` between CSV fields, or tab")
	flags.StringVar(&f.decimal, "decimal", "", "the decimal `MARK` of CSV numbers")
}

func (f *jobFlags) job(c *cobra.Command, model, input string, screen *statusLine) (job offline.Job, err error) {
	job = offline.Job{
		Model: model, Input: input, Stdin: c.InOrStdin(), InputRate: f.inputRate,
		Read: signal.ReadOptions{Kind: signal.Kind(strings.ToLower(f.kind)), Columns: f.columns},
		Warn: screen.warn, Progress: screen.progress,
	}
	if !(f.inputRate >= 0 && f.inputRate <= signal.MaxRate) {
		return job, fault.New(fault.BadOption, "--input-rate is %g; it must be above 0, and at most %d", f.inputRate, signal.MaxRate)
	}
	if f.format != "" {
		if job.Read.Format, err = signal.ParseFormat(f.format); err != nil {
			return job, err
		}
	}
	if job.Read.Separator, err = oneCharacter("--separator", f.separator); err != nil {
		return job, err
	}
	if job.Read.Decimal, err = oneCharacter("--decimal", f.decimal); err != nil {
		return job, err
	}
	job.Load, err = f.Options()
	return job, err
}

func oneCharacter(flag, text string) (rune, error) {
	switch character, size := utf8.DecodeRuneInString(text); {
	case text == "":
		return 0, nil
	case text == "tab" || text == `\t`:
		return '\t', nil
	case size == len(text):
		return character, nil
	}
	return 0, fault.New(fault.BadOption, "%s takes one character, not %q", flag, text)
}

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
