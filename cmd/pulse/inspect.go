package main

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pulsed/pulsed/internal/cli"
	"github.com/pulsed/pulsed/internal/inspect"
	"github.com/pulsed/pulsed/internal/offline"
)

type inspectFlags struct {
	cli.ModelFlags
	json, plan bool
	pass       string
}

func inspectCommand() *cobra.Command {
	var f inspectFlags
	command := &cobra.Command{
		Use:   "inspect MODEL",
		Short: "Show a model's ports, rates, look-ahead, state, work and kernels",
		Args:  cobra.ExactArgs(1),
		RunE:  f.run,
	}
	flags := command.Flags()
	f.Register(flags)
	flags.BoolVar(&f.json, "json", false, "print one JSON object")
	flags.BoolVar(&f.plan, "plan", false, "list each step of the plan, and each part of the state")
	flags.StringVar(&f.pass, "graph", "", "print the graph after this `PASS`: "+strings.Join(inspect.Stages(), ", "))
	command.MarkFlagsMutuallyExclusive("json", "graph")
	command.MarkFlagsMutuallyExclusive("plan", "graph")
	return command
}

func (f *inspectFlags) run(c *cobra.Command, args []string) error {
	if f.pass != "" {
		return f.printGraph(c, args[0])
	}
	p, err := f.Load(c.Context(), args[0])
	if err != nil {
		return err
	}
	report := inspect.Describe(p)
	if !f.json {
		return report.WriteText(c.OutOrStdout(), f.plan)
	}
	encoder := json.NewEncoder(c.OutOrStdout())
	encoder.SetIndent("", "  ")
	return encoder.Encode(report)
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
	text, err := inspect.GraphAfter(g, f.pass)
	if err != nil {
		return err
	}
	_, err = fmt.Fprint(c.OutOrStdout(), text)
	return err
}
