package main

import (
	"github.com/spf13/cobra"

	"github.com/pulsed/pulsed/cmd/internal/demo"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/pipeline"
)

func demoCommand() *cobra.Command {
	var built, ui bool
	var page demo.Page
	command := &cobra.Command{
		Use:   "demo",
		Short: "Detect faults in simulated machines, live; needs no file or network",
		Long: `Serve a bundled vibration fault detector through an embedded NATS server on a free loopback
port, feed it four simulated machines in real time, and show detections and latency as they happen.
It ends by itself after four seconds. With --ui it runs until you stop it, and shows a live page in
place of text. The model was trained on synthetic signals.`,
		Args: cobra.NoArgs,
		RunE: func(c *cobra.Command, _ []string) (err error) {
			for _, name := range []string{"http", "ui-token"} {
				if !ui && c.Flags().Changed(name) {
					return fault.New(fault.BadOption, "--%s needs --ui", name)
				}
			}
			var detector *pipeline.Pipeline
			if built {
				detector, err = demo.Built()
			} else {
				detector, err = demo.Trained(c.Context())
			}
			if err != nil {
				return err
			}
			if ui {
				page.Token = uiToken(page.Token)
				return demo.RunWithPage(c.Context(), detector, page, demo.RealTime, c.OutOrStdout())
			}
			return demo.Run(c.Context(), detector, demo.RealTime, c.OutOrStdout())
		},
	}
	command.Flags().BoolVar(&built, "builder", false, "serve a band-level detector written with the Go builder, in place of the trained model")
	command.Flags().BoolVar(&ui, "ui", false, "keep running, and show the streams on a live page")
	command.Flags().StringVar(&page.Address, "http", "", "serve the live page on `HOST:PORT` (default a free loopback port)")
	registerUIToken(command.Flags(), &page.Token)
	return command
}
