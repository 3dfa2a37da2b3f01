package main

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/pulsed/pulsed/cmd/internal/offline"
	"github.com/pulsed/pulsed/cmd/internal/verify"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream/pipeline"
)

type verifyFlags struct {
	jobFlags
	sizes        []int
	length, long int
	seed         uint64
	expected     string
	bound        float64
}

func verifyCommand() *cobra.Command {
	var f verifyFlags
	command := &cobra.Command{
		Use:   "verify MODEL [INPUT]",
		Short: "Check that streaming gives the whole-sequence output",
		Long: `Check that streaming gives the whole-sequence output, on INPUT or on generated noise.

At every pulse size each output must have the same length, and its worst element may be off by at
most 1e-4 × max(1, largest magnitude). All pulse sizes must give the same bits. On a mismatch, the
first node that differs is named. The input is then repeated to a long one, and checked again.

With --expected, the outputs must also be within the tolerance of those in FILE.

In a quantised model, integer arithmetic must be equal, and an output that depends on rounded floats
is held to a bound. The report names each output's rule.`,
		Example: "  pulse verify model.onnx\n  pulse verify model.onnx input.npz --expected torch_outputs.npz",
		Args:    cobra.RangeArgs(1, 2),
		RunE:    f.run,
	}
	flags := command.Flags()
	f.register(flags)
	flags.IntSliceVar(&f.sizes, "pulse", nil, "try these pulse `SIZES` (default 1, 13, the hop, 500 and the whole input)")
	flags.IntVar(&f.length, "length", 0, "generate at least `N` steps of input (default enough for the model to settle)")
	flags.IntVar(&f.long, "long", 0, "repeat the input to `N` steps for the long check, or 0 to skip it (default as many as take a few seconds)")
	flags.StringVar(&f.expected, "expected", "", "compare with your own framework's outputs for INPUT, in `FILE`: .npz with an array for each, or one signal")
	flags.Float64Var(&f.bound, "bound", 0, "let the worst error against --expected be `ERROR`, as for a quantised model against its float original")
	flags.Uint64Var(&f.seed, "seed", 1, "seed the generated input")
	return command
}

func (f *verifyFlags) run(c *cobra.Command, args []string) error {
	if c.Flags().Changed("length") && f.length < 1 || slices.ContainsFunc(f.sizes, func(size int) bool { return size < 1 }) {
		return fault.New(fault.BadOption, "--pulse and --length must be at least 1")
	}
	if f.long < 0 {
		return fault.New(fault.BadOption, "--long is %d; give a number of steps, or 0 to skip the long check", f.long)
	} else if f.expected != "" && len(args) == 1 {
		return fault.New(fault.Usage, "--expected needs the INPUT that gave those outputs: pulse verify MODEL INPUT --expected FILE")
	}
	if c.Flags().Changed("bound") && (f.expected == "" || !(f.bound > 0)) {
		return fault.New(fault.BadOption, "--bound must be above 0, and needs --expected")
	}
	p, rows, err := f.load(c, args)
	if err != nil {
		return err
	} else if rows[0].Shape[0] == 0 {
		return fault.New(fault.InputLength, "%s has no steps, so there is nothing to compare", args[1])
	}
	report, err := offline.Await(c.Context(), func() (string, error) {
		if !c.Flags().Changed("long") {
			f.long = verify.LongLength(p.Graph, p.Model)
		}
		return f.check(c.Context(), p, rows)
	})
	if err != nil {
		return err
	}
	_, err = io.WriteString(c.OutOrStdout(), report)
	return err
}

// check returns the report, so that nothing says ok unless every check has passed.
func (f *verifyFlags) check(ctx context.Context, p *pipeline.Pipeline, rows []*pulse.Tensor) (_ string, err error) {
	var expected *verify.Expected
	if f.expected != "" {
		expected, err = verify.ReadExpected(f.expected, p.Model)
	}
	if err != nil {
		return "", err
	}
	steps, sizes := rows[0].Shape[0], f.sizes
	if sizes == nil {
		sizes = verify.Sizes(p.Model, steps)
	}
	agreements, err := verify.Check(ctx, p.Graph, p.Model, rows, sizes)
	if err != nil {
		return "", err
	}
	var report strings.Builder
	printAgreements(&report, agreements)
	fmt.Fprintf(&report, "\nok: on %d input steps, streamed equals whole, and is bit-identical at pulses %s\n",
		steps, strings.Join(strings.Fields(strings.Trim(fmt.Sprint(sizes), "[]")), ", "))
	if expected != nil {
		err = f.checkExpected(ctx, &report, p, rows, expected)
	}
	if err == nil && f.long > steps {
		err = f.checkLong(ctx, &report, p, rows)
	}
	return report.String(), err
}

func (f *verifyFlags) checkExpected(ctx context.Context, report io.Writer, p *pipeline.Pipeline, rows []*pulse.Tensor, expected *verify.Expected) error {
	expected.Bound = f.bound
	agreements, err := expected.Check(ctx, p.Graph, p.Model, rows)
	if err != nil {
		return err
	}
	for _, port := range p.Model.Outputs() {
		if at := slices.IndexFunc(agreements, func(a verify.Agreement) bool { return a.Output == port.Name }); at >= 0 {
			a, relation := agreements[at], "equals"
			if a.Rule == verify.Bound {
				relation = fmt.Sprintf("is within %.2g of", a.Tolerance)
			}
			fmt.Fprintf(report, "ok: %s %s %s, with a worst error of %.1e (rule: %s)\n", port.Name, relation, f.expected, a.Error, a.Rule)
		} else if port.Type != pulse.Events {
			fmt.Fprintf(report, "not compared: %s has no array for output %s\n", f.expected, port.Name)
		}
	}
	if len(expected.Unused) > 0 {
		fmt.Fprintf(report, "not compared: no output is named %s\n", fault.Alternatives("", expected.Unused))
	}
	return nil
}

func (f *verifyFlags) checkLong(ctx context.Context, report io.Writer, p *pipeline.Pipeline, rows []*pulse.Tensor) error {
	long, err := verify.CheckLong(ctx, p.Graph, p.Model, rows, f.long)
	if long.Steps > 0 {
		fmt.Fprintf(report, "ok: so too on a long input of %d steps, with a worst error of %.1e\n", long.Steps, long.Error)
	}
	if long.Limit != "" {
		fmt.Fprintf(report, "note: the model itself has no result for a longer input: %s\n", long.Limit)
	}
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
	fmt.Fprintln(table, "OUTPUT\tLENGTH\tWORST ERROR\tTOLERANCE\tRULE")
	for _, a := range agreements {
		unit, note := "steps", ""
		if a.Type == pulse.Events {
			unit = "events"
		}
		if a.NonFinite > 0 {
			note = fmt.Sprintf("\t%d values are NaN or infinite in both; try a real input", a.NonFinite)
		}
		fmt.Fprintf(table, "%s\t%d %s\t%.1e\t%.1e\t%s%s\n", a.Output, a.Steps, unit, a.Error, a.Tolerance, a.Rule, note)
	}
}
