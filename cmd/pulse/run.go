package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/pulsed/pulsed/cmd/internal/chart"
	"github.com/pulsed/pulsed/cmd/internal/cli"
	"github.com/pulsed/pulsed/cmd/internal/offline"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/signal"
)

type runFlags struct {
	jobFlags
	path, kind, encoding, plot string
	settings                   string
	ports                      []string
	size                       int
	whole                      bool
}

func runCommand() *cobra.Command {
	var f runFlags
	command := &cobra.Command{
		Use:   "run MODEL INPUT...",
		Short: "Stream files, a folder, or - for standard input, through a model",
		Long: `Stream files, a folder, or - for standard input, through a model.

INPUT is WAV, FLAC, raw PCM, CSV, JSON lines, .npy or .npz, and is converted to the rate and channels that the
pipeline declares. Events are printed as they happen; of a speech recogniser, only its final captions
and phrases. A model with no events prints its rows, unless -o names a file.
Several files, or a folder, run together. Each result names its file, or -o FOLDER/ gives each its own output.
A model with several inputs takes a file for each instead, in their order or as NAME=FILE.
A failure leaves an older output file whole. Ctrl-C ends input from a pipe or a device, and the
output up to there is kept.`,
		Example: `  pulse run silero-vad call.flac
  pulse run gtcrn noisy.wav -o clean.wav
  pulse run gtcrn recordings/ -o clean/
  pulse run gtcrn noisy.wav -o phone.wav --encoding 'mulaw;rate=8000'
  pulse run echo.yaml mic.wav far.wav -o clean.wav
  pulse run silero-vad-8k - --format 'mulaw;rate=8000' < call.ulaw
  pulse run silero-vad call.flac --plot call.png
  pulse run recogniser/ talk.wav -o talk.srt
  pulse run model.onnx input.npz -o output.npz
  pulse run yamnet.tflite street.wav --rate 16000 --hop 7680
  arecord -f S16_LE -r 16000 | pulse run openwakeword -`,
		Args: cobra.MinimumNArgs(2),
		RunE: f.run,
	}
	flags := command.Flags()
	f.register(flags)
	flags.StringVarP(&f.path, "output", "o", "", "write to `FILE`: .wav, .raw, .csv, .jsonl, .npy, .npz, .srt or .vtt, a folder, or - for standard output")
	flags.StringVar(&f.kind, "to", "", "write the output as `KIND`: wav, raw, csv, jsonl, npy, npz, srt, vtt or txt (default by extension)")
	flags.StringVar(&f.encoding, "encoding", string(signal.S16LE), "store WAV and raw samples in this `FORMAT`, such as f32le or 'mulaw;rate=8000'")
	flags.StringVar(&f.plot, "plot", "", "draw the input, outputs and events on one time axis, in `FILE`: .svg or .png")
	flags.StringArrayVar(&f.ports, "port", nil, "write or draw only the output with this `NAME`; may repeat")
	flags.StringVar(&f.settings, "settings", "", "give each device the settings in its row of the CSV `FILE`")
	flags.IntVar(&f.size, "pulse", 0, "run `N` steps of the first input at a time (default the quickest for what has arrived)")
	flags.BoolVar(&f.whole, "whole", false, "evaluate the model once on the whole input, with plain code")
	return command
}

func (f *runFlags) run(c *cobra.Command, args []string) error {
	if c.Flags().Changed("pulse") && f.size < 1 {
		return fault.New(fault.BadOption, "--pulse is %d; it must be at least 1", f.size)
	}
	if f.whole && f.settings != "" {
		return fault.New(fault.BadOption, "--settings does not apply with --whole; use --override")
	}
	if f.path != "" && f.path != "-" || f.plot != "" {
		cli.SurviveClosedPipes()
	}
	screen := newStatusLine(c)
	defer screen.clear()
	job, err := f.job(c, args[0], args[1], screen)
	if err != nil {
		return err
	}
	job.More = args[2:]
	sound, err := signal.ParseAccept(f.encoding)
	if err != nil {
		return fault.New(fault.BadOption, "--encoding: %s", fault.Text(err))
	} else if sound.JSON {
		return fault.New(fault.BadOption, "--encoding is for WAV and raw samples; for JSON, write a .jsonl file")
	}
	to := offline.Destination{
		Path: f.path, Kind: signal.Kind(strings.ToLower(f.kind)), Sound: sound, Ports: f.ports,
		Show: showEvent, Screen: clearing{screen, c.OutOrStdout()},
		Failed:  func(err error) { fmt.Fprint(clearing{screen, c.ErrOrStderr()}, cli.Describe(c.Root(), err)) },
		Partial: screen.say,
		// Rows on the terminal are progress enough, and a bar would garble them.
		TakesStdout: func() { screen.terminal = screen.terminal && !cli.IsTerminal(c.OutOrStdout()) },
	}
	if f.plot == "" {
		return f.stream(c.Context(), job, to)
	}
	picture, err := chart.Create(f.plot, append(args, f.path)...)
	if err != nil {
		return err
	}
	defer picture.Abort()
	timeline := &chart.Timeline{Warn: job.Warn}
	to.Watcher = timeline
	err = f.stream(c.Context(), job, to)
	if err != nil && !errors.Is(err, offline.ErrKept) {
		return err
	}
	return cmp.Or(picture.Save(timeline), err)
}

func (f *runFlags) stream(ctx context.Context, job offline.Job, to offline.Destination) error {
	if f.whole {
		return offline.Whole(ctx, job, to)
	}
	job.Settings = f.settings
	return offline.Stream(ctx, job, f.size, to)
}

func showEvent(w io.Writer, event pulse.Event, device string) error {
	if words := slices.Collect(event.Words.All()); words != nil {
		_, err := fmt.Fprintf(w, "%9.3f s  to %.3f s  %s\n", words[0].Start, words[len(words)-1].End, event.Label)
		return err
	}
	line := fmt.Sprintf("%9.3f s  %-7s  %s  %.2f", event.Time, event.Kind, offline.Printable(event.Label), event.Score)
	if !event.At.IsZero() {
		line += "  " + event.At.Format(time.RFC3339Nano)
	}
	if device != "" {
		line += "  " + offline.Printable(device)
	}
	_, err := fmt.Fprintln(w, line)
	return err
}

// clearing takes the status line off the terminal before each write.
type clearing struct {
	screen *statusLine
	to     io.Writer
}

func (c clearing) Write(text []byte) (int, error) {
	c.screen.clear()
	return c.to.Write(text)
}
