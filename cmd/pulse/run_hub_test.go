package main

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/pulsed/pulsed/internal/testkit/hubtest"
)

func TestRunAsksTheHubOnceForARevision(t *testing.T) {
	h := hubtest.Start(t, map[string]string{"p.yaml": "version: 1\ninputs: {x: }\nstages: {y: {type: scale}}\noutputs: [y]\n"})
	invoke(t, "run", "hf://acme/models/p.yaml", scratchFile(t, "in.csv", "x\n1\n2\n"), "--to", "csv").succeeds()
	lookUps := slices.DeleteFunc(h.Requests(), func(r *http.Request) bool { return !strings.Contains(r.URL.Path, "/revision/") })
	assert.Len(t, lookUps, 1)
}
