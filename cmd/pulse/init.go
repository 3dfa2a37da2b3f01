package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pulsed/pulsed/cmd/internal/cli"
	"github.com/pulsed/pulsed/internal/atomicfile"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/pipeline"
	"github.com/pulsed/pulsed/stream/signal"
)

func initCommand() *cobra.Command {
	var flags cli.ModelFlags
	var path string
	var force bool
	command := &cobra.Command{
		Use:   "init MODEL [INPUT]",
		Short: "Write a pipeline file to start from",
		Long: `Init writes a pipeline file for an .onnx or .tflite model, and marks each of its guesses with GUESS.
What the flags state is not guessed, and a typical INPUT gives the rate and the columns.
For a built-in pipeline, it writes a copy to edit, and for a
speech recogniser's folder the pipeline that this stands for.`,
		Example: "  pulse init sensor.onnx --rate 2000\n  pulse init sensor.onnx readings.csv\n  pulse init silero-vad -o vad.yaml",
		Args:    cobra.RangeArgs(1, 2),
		RunE: func(c *cobra.Command, args []string) error {
			if path == "" {
				path = nameOfModel(args[0]) + ".yaml"
			}
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && !force {
				return fault.New(fault.CannotSave, "%s exists already; give --force to replace it, or name another file with -o", path)
			}
			options, err := flags.Options()
			hints := pipeline.Hints{SetFiles: flags.SetFiles()}
			if err == nil && len(args) > 1 {
				hints.Columns, err = takeSample(&options, args[1])
			}
			if err != nil {
				return err
			}
			text, err := pipeline.Draft(c.Context(), args[0], filepath.Dir(path), options, hints)
			if err != nil {
				return err
			}
			if path == "-" {
				_, err = c.OutOrStdout().Write(text)
				return err
			}
			if err := atomicfile.WriteFile(path, text); err != nil {
				return err
			}
			_, err = fmt.Fprintf(c.OutOrStdout(), "wrote %s; look it over, then run: pulse check %[1]s\n", path)
			return err
		},
	}
	flags.RegisterONNX(command.Flags())
	command.Flags().StringVarP(&path, "output", "o", "", "write to `FILE`, or - for standard output (default the model's name, with .yaml)")
	command.Flags().BoolVar(&force, "force", false, "replace the file if it exists")
	return command
}

// nameOfModel keeps all of a folder's name, which often has dots.
func nameOfModel(ref string) string {
	if info, err := os.Stat(ref); err == nil && info.IsDir() {
		absolute, _ := filepath.Abs(ref)
		return filepath.Base(absolute)
	}
	return strings.TrimSuffix(filepath.Base(ref), filepath.Ext(ref))
}

// takeSample returns the columns of a signal's file, and completes options with its rate unless a flag gives one.
func takeSample(options *pipeline.Options, path string) (columns []string, _ error) {
	stated := pipeline.RateOf(*options)
	reader, err := signal.Open(path, signal.Expecting(signal.ReadOptions{}, stated))
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	rate := signal.RateNear(reader.Rate)
	if log := signal.LogOf(reader); log != nil {
		rate = log.Pace
	}
	rate = cmp.Or(stated, rate)
	options.Rate, options.Per = rate.Count, rate.Per
	return reader.Names, nil
}
