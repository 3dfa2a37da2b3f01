package main

import (
	"github.com/spf13/cobra"

	"github.com/pulsed/pulsed/internal/demo"
	"github.com/pulsed/pulsed/stream/pipeline"
)

func demoCommand() *cobra.Command {
	var built bool
	command := &cobra.Command{
		Use:   "demo",
		Short: "Detect faults in simulated machines, live; needs no file or network",
		Long: `Serve a bundled vibration fault detector through an embedded NATS server on a free loopback
port, feed it four simulated machines in real time, and show detections and latency as they happen.
It ends by itself after four seconds. The model was trained on synthetic signals.`,
		Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) (err error) {
			var detector *pipeline.Pipeline
			if built {
				detector, err = demo.Built()
			} else {
				detector, err = demo.Trained(c.Context())
			}
			if err != nil {
				return err
			}
			return demo.Run(c.Context(), detector, demo.RealTime, c.OutOrStdout())
		},
	}
	command.Flags().BoolVar(&built, "builder", false, "serve a band-level detector written with the Go builder, in place of the trained model")
	return command
}
