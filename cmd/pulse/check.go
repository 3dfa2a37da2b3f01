package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pulsed/pulsed/cmd/internal/cli"
	"github.com/pulsed/pulsed/cmd/internal/secret"
	"github.com/pulsed/pulsed/pulse"
	"github.com/pulsed/pulsed/stream"
	"github.com/pulsed/pulsed/stream/pipeline"
)

func checkCommand() *cobra.Command {
	var flags cli.ModelFlags
	var schema bool
	command := &cobra.Command{
		Use:   "check FILE",
		Short: "Validate a pipeline file, and list its faults",
		Long: `Check validates a pipeline file: its keys, types, ranges and references, and its shapes and rates
against its models. It lists the first 50 faults, each with its line and column.`,
		Example: "  pulse check sensor.yaml\n  pulse check --schema > pipeline.schema.json",
		Args: func(c *cobra.Command, args []string) error {
			if schema {
				return cobra.ExactArgs(0)(c, args)
			}
			return cobra.ExactArgs(1)(c, args)
		},
		RunE: func(c *cobra.Command, args []string) error {
			if schema {
				_, err := c.OutOrStdout().Write(pipeline.Schema())
				return err
			}
			p, err := flags.Load(c.Context(), args[0])
			if err != nil {
				return err
			}
			_, err = fmt.Fprintf(c.OutOrStdout(), "%s is valid\n%s", secret.URL(args[0]), describePorts(p))
			return err
		},
	}
	flags.Register(command.Flags())
	command.Flags().BoolVar(&schema, "schema", false, "print the JSON Schema of pipeline files, for an editor")
	return command
}

func describePorts(p *pipeline.Pipeline) string {
	var text strings.Builder
	describe := func(side string, port pulse.Port, rate float64) {
		rows := fmt.Sprintf("rows of %v", port.Row)
		if port.Type == pulse.Events {
			rows = "events"
		} else if port.Width() == 1 {
			rows = "one value"
		}
		fmt.Fprintf(&text, "  %-6s %s: %s", side, port.Name, rows)
		if rate > 0 {
			fmt.Fprintf(&text, " at %.8g Hz", rate)
		}
		text.WriteString("\n")
	}
	for i, port := range p.Model.Inputs() {
		describe("input", port, stream.RateOf(p.Inputs[i]).Hertz())
	}
	for i, port := range p.Model.Outputs() {
		describe("output", port, p.Outputs[i].Rate)
	}
	return text.String()
}
