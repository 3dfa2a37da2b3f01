package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/offline"
	"github.com/pulsed/pulsed/internal/verify"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/pipeline"
)

type verifyFlags struct {
	jobFlags
	sizes  []int
	length int
	seed   uint64
}

func verifyCommand() *cobra.Command {
	var f verifyFlags
	command := &cobra.Command{
		Use:   "verify MODEL [INPUT]",
		Short: "Check that streaming gives the whole-sequence output",
		Long: `Check that streaming gives the whole-sequence output, on INPUT or on generated noise.

At every pulse size each output must have the same length, and its worst element may be off by at
most 1e-4 × max(1, largest magnitude). All pulse sizes must give the same bits. On a mismatch, the
first node that differs is named.`,
		Args: cobra.RangeArgs(1, 2),
		RunE: f.run,
	}
	flags := command.Flags()
	f.register(flags)
	flags.IntSliceVar(&f.sizes, "pulse", nil, "try these pulse `SIZES` (default 1, 13, the hop, 500 and the whole input)")
	flags.IntVar(&f.length, "length", 0, "generate at least `N` steps of input (default enough for the model to settle)")
	flags.Uint64Var(&f.seed, "seed", 1, "seed the generated input")
	return command
}

func (f *verifyFlags) run(c *cobra.Command, args []string) error {
	if c.Flags().Changed("length") && f.length < 1 || slices.ContainsFunc(f.sizes, func(size int) bool { return size < 1 }) {
		return fault.New(fault.BadOption, "--pulse and --length must be at least 1")
	}
	p, rows, err := f.load(c, args)
	if err != nil {
		return err
	}
	steps, sizes := rows[0].Shape[0], f.sizes
	if steps == 0 {
		return fault.New(fault.InputLength, "%s has no steps, so there is nothing to compare", args[1])
	} else if sizes == nil {
		sizes = verify.Sizes(p.Model, steps)
	}
	agreements, err := offline.Await(c.Context(), func() ([]verify.Agreement, error) {
		return verify.Check(c.Context(), p.Graph, p.Model, rows, sizes)
	})
	if err != nil {
		return err
	}
	printAgreements(c.OutOrStdout(), agreements)
	_, err = fmt.Fprintf(c.OutOrStdout(), "\nok: on %d input steps, streamed equals whole, and is bit-identical at pulses %s\n",
		steps, strings.Join(strings.Fields(strings.Trim(fmt.Sprint(sizes), "[]")), ", "))
	return err
}

func (f *verifyFlags) load(c *cobra.Command, args []string) (*pipeline.Pipeline, []*pulse.Tensor, error) {
	if len(args) == 1 {
		p, err := f.Load(c.Context(), args[0])
		if err != nil {
			return nil, nil, err
		}
		rows, err := verify.Generate(p.Graph, p.Model, f.length, f.seed)
		return p, rows, err
	}
	screen := newStatusLine(c)
	defer screen.clear()
	job, err := f.job(c, args[0], args[1], screen)
	if err != nil {
		return nil, nil, err
	}
	return offline.ReadAll(c.Context(), job)
}

func printAgreements(w io.Writer, agreements []verify.Agreement) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "OUTPUT\tLENGTH\tWORST ERROR\tTOLERANCE")
	for _, a := range agreements {
		unit, note := "steps", ""
		if a.Type == pulse.Events {
			unit = "events"
		}
		if a.NonFinite > 0 {
			note = fmt.Sprintf("\t%d values are NaN or infinite in both; try a real input", a.NonFinite)
		}
		fmt.Fprintf(table, "%s\t%d %s\t%.1e\t%.1e%s\n", a.Output, a.Steps, unit, a.Error, a.Tolerance, note)
	}
}
