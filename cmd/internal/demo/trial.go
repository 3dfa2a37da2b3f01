package demo

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/pulsed/pulsed/cmd/internal/daemon"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/pipeline"
)

// Trial serves a model with a page that feeds it from the microphone, or with a dropped file.
type Trial struct {
	Model    *pipeline.Pipeline
	Page     Page
	SendFile FileSender
	// Open is called with the page's URL, once that answers.
	Open func(url string)
}

// Run serves until ctx ends.
func (t Trial) Run(ctx context.Context, w io.Writer) error {
	for i, port := range t.Model.Model.Inputs() {
		if i > 0 && t.Model.Inputs[i].SilentAfter == 0 {
			return fault.New(fault.BadOption, "the page feeds one input, and %s also needs %q; use pulse serve --ui, with a pulse pub for each", t.Model.Name, port.Name)
		}
	}
	url, conn, stop, err := startBroker()
	if err != nil {
		return err
	}
	defer stop()
	studio := newStudio(conn, t.Model, t.SendFile)
	defer studio.removeFiles()
	service := serviceFor(t.Model, url, &t.Page)
	service.Trial = studio
	service.Ready = func(description string) {
		fmt.Fprintf(w, "Try %s on the live page. Press Ctrl-C to stop.\n\nready: %s\n", t.Model.Name, strings.ReplaceAll(description, "; ", "\n"))
		_, page, _ := strings.Cut(description, daemon.PageLink)
		t.Open(page)
	}
	return daemon.Run(ctx, service)
}
