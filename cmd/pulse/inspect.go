package main

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pulsed/pulsed/cmd/internal/cli"
	"github.com/pulsed/pulsed/cmd/internal/inspect"
	"github.com/pulsed/pulsed/cmd/internal/offline"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/pipeline"
	"github.com/pulsed/pulsed/stream/pipeline/origin"
)

type inspectFlags struct {
	cli.ModelFlags
	detail             inspect.Detail
	json, dot, tensors bool
	pass               string
}

func inspectCommand() *cobra.Command {
	var f inspectFlags
	command := &cobra.Command{
		Use:   "inspect MODEL",
		Short: "Show a model's ports, rates, look-ahead, state, work and kernels",
		Long: `Show a model's ports and stages, with the shape, rate, look-ahead, state, work and kernels of each,
and the path that sets its latency. Work is in multiply-adds for one hop of one stream.`,
		Example: `  pulse inspect gtcrn
  pulse inspect model.onnx --rate 16000 --nodes
  pulse inspect voice.onnx --tensors
  pulse inspect model.onnx --graph pulse --dot | dot -Tsvg > model.svg`,
		Args: cobra.ExactArgs(1),
		RunE: f.run,
	}
	flags := command.Flags()
	f.Register(flags)
	flags.BoolVar(&f.json, "json", false, "print one JSON object")
	flags.BoolVar(&f.detail.Nodes, "nodes", false, "list each node")
	flags.BoolVar(&f.detail.Plan, "plan", false, "list each step of the plan, and each part of the state")
	flags.BoolVar(&f.tensors, "tensors", false, "list the tensors at which a model's file can be cut, even if it cannot be imported whole")
	flags.StringVar(&f.pass, "graph", "", "print the graph after this `PASS`: "+strings.Join(inspect.Passes(), ", "))
	flags.BoolVar(&f.dot, "dot", false, "with --graph, print it for Graphviz")
	command.MarkFlagsMutuallyExclusive("nodes", "graph", "tensors")
	command.MarkFlagsMutuallyExclusive("json", "graph")
	command.MarkFlagsMutuallyExclusive("plan", "graph", "tensors")
	return command
}

func (f *inspectFlags) run(c *cobra.Command, args []string) error {
	switch {
	case f.pass != "":
		return f.printGraph(c, args[0])
	case f.dot:
		return fault.New(fault.BadOption, "--dot needs --graph PASS; the passes are: %s", strings.Join(inspect.Passes(), ", "))
	case f.tensors:
		return f.printTensors(c, args[0])
	}
	options, err := f.Options()
	if err != nil {
		return err
	}
	p, pulsed, err := pipeline.LoadPulsed(c.Context(), args[0], options)
	if err != nil {
		return err
	}
	report := inspect.Explain(p, pulsed)
	if !f.json {
		return report.WriteText(c.OutOrStdout(), f.detail)
	}
	return printIndented(c, report)
}

func printIndented(c *cobra.Command, value any) error {
	encoder := json.NewEncoder(c.OutOrStdout())
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func (f *inspectFlags) printTensors(c *cobra.Command, model string) error {
	at, path, err := origin.Locate(c.Context(), model, f.Store(), nil)
	if err != nil {
		return err
	} else if origin.IsPipeline(path) {
		return fault.New(fault.BadOption, "%s is a pipeline; --tensors takes the file of one model", model)
	}
	contents, err := at.OpenModel(path)
	if err != nil {
		return err
	}
	tensors := inspect.Tensors(contents)
	if f.json {
		return printIndented(c, map[string]any{"tensors": tensors})
	}
	return inspect.WriteTensors(c.OutOrStdout(), tensors)
}

func (f *inspectFlags) printGraph(c *cobra.Command, model string) error {
	options, err := f.Options()
	if err != nil {
		return err
	}
	g, err := offline.Graph(c.Context(), model, options)
	if err != nil {
		return err
	}
	g, err = inspect.GraphAfter(g, f.pass)
	if err != nil {
		return err
	}
	form := inspect.Text
	if f.dot {
		form = inspect.Dot
	}
	_, err = fmt.Fprint(c.OutOrStdout(), form(g))
	return err
}
