package main

import (
	"context"
	"io"
	"log/slog"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/pkg/browser"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/pulsed/pulsed/cmd/internal/cli"
	"github.com/pulsed/pulsed/cmd/internal/demo"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/natsio"
	"github.com/pulsed/pulsed/stream/pipeline"
	"github.com/pulsed/pulsed/stream/signal"
)

type demoFlags struct {
	built, ui bool
	page      demo.Page
	model     cli.ModelFlags
}

func demoCommand() *cobra.Command {
	var f demoFlags
	command := &cobra.Command{
		Use:   "demo [MODEL]",
		Short: "Try a model with your voice, or watch simulated machines",
		Long: `With a MODEL, open a live page that feeds it from your microphone, or with a file that you drop
there. It shows captions and events as they come, and plays a denoiser's result back.

With none, serve a bundled vibration fault detector to four simulated machines, and show detections
and latency as they happen. That needs no file or network, and ends after four seconds. With --ui it
runs until you stop it, and shows a live page in place of text. The model was trained on synthetic signals.`,
		Example: `  pulse demo
  pulse demo silero-vad
  pulse demo dtln`,
		Args: cobra.MaximumNArgs(1),
		RunE: f.run,
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.BoolVar(&f.built, "builder", false, "serve a band-level detector written with the Go builder, in place of the trained model")
	flags.BoolVar(&f.ui, "ui", false, "keep the machines running, and show them on a live page")
	flags.StringVar(&f.page.Address, "http", "", "serve the live page on `HOST:PORT` "+pageDefault())
	registerUIToken(flags, &f.page.Token)
	f.model.Register(flags)
	return command
}

func (f *demoFlags) run(c *cobra.Command, args []string) (err error) {
	if err := f.check(c.Flags(), len(args) > 0); err != nil {
		return err
	}
	f.page.Token = uiToken(f.page.Token)
	var model *pipeline.Pipeline
	switch {
	case len(args) > 0:
		model, err = f.model.Load(c.Context(), args[0])
	case f.built:
		model, err = demo.Built()
	default:
		model, err = demo.Trained(c.Context())
	}
	switch out := c.OutOrStdout(); {
	case err != nil:
		return err
	case len(args) > 0:
		trial := demo.Trial{Model: model, Page: f.page, SendFile: fileSender(model), Open: func(url string) { openBrowser(out, url) }}
		return trial.Run(c.Context(), out)
	case f.ui:
		return demo.RunWithPage(c.Context(), model, f.page, demo.RealTime, out)
	default:
		return demo.Run(c.Context(), model, demo.RealTime, out)
	}
}

// check refuses flags that would otherwise be ignored in silence.
func (f *demoFlags) check(flags *pflag.FlagSet, hasModel bool) (err error) {
	modelFlags := pflag.NewFlagSet("", pflag.ContinueOnError)
	new(cli.ModelFlags).Register(modelFlags)
	flags.Visit(func(flag *pflag.Flag) {
		switch name := flag.Name; {
		case hasModel && name == "builder":
			err = fault.New(fault.BadOption, "--builder takes the place of a MODEL; give one of them")
		case !hasModel && !f.ui && (name == "http" || name == "ui-token"):
			err = fault.New(fault.BadOption, "--%s needs --ui or a MODEL", name)
		case !hasModel && modelFlags.Lookup(name) != nil:
			err = fault.New(fault.BadOption, "--%s needs a MODEL", name)
		}
	})
	return err
}

// fileSender sends a file as `pulse pub` does. Of a table it takes the columns that the model names.
func fileSender(model *pipeline.Pipeline) demo.FileSender {
	return func(ctx context.Context, conn *nats.Conn, config natsio.ProducerConfig, path string) ([]string, error) {
		f := pubFlags{producer: config, chunk: 100 * time.Millisecond, wait: config.Wait}
		heard := &warningList{Handler: slog.DiscardHandler}
		f.producer.Logger = slog.New(heard)
		if len(model.Columns) > 0 && signal.KindOf(path) == signal.CSV {
			f.input.columns = model.Columns[0]
		}
		source, err := f.open(path, nil)
		if err != nil {
			return nil, err
		}
		defer source.Close()
		if err := f.publishSource(ctx, conn, path, source); err != nil {
			return nil, err
		}
		heard.mutex.Lock()
		defer heard.mutex.Unlock()
		return slices.Concat(heard.warnings, source.Warnings()), nil
	}
}

// A warningList is a log that keeps the messages of warnings.
type warningList struct {
	slog.Handler
	mutex    sync.Mutex
	warnings []string
}

func (*warningList) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }

func (l *warningList) Handle(_ context.Context, record slog.Record) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.warnings = append(l.warnings, record.Message)
	return nil
}

// openBrowser opens the page for a person at a terminal. If that fails, they still have the URL.
func openBrowser(out io.Writer, url string) {
	if file, isFile := out.(*os.File); isFile && term.IsTerminal(int(file.Fd())) {
		browser.Stdout, browser.Stderr = nil, nil
		go browser.OpenURL(url) //nolint:errcheck // See above.
	}
}
