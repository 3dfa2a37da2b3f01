package manual

import (
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

type metric struct{ kind, label, meaning string }

// scrape starts a service, and returns the metrics that it shows.
func scrape(t *testing.T, flags ...string) map[string]metric {
	term, address := newTerminal(t), freeAddress(t)
	pipeline, err := filepath.Abs(filepath.Join(root, "cmd", "internal", "demo", "vibration.yaml"))
	require.NoError(t, err)
	term.save("settings.csv", "id,condition.threshold\npump,0.9\n")
	term.run(append([]string{"pulse", "serve", pipeline, "--http", address, "--settings", "settings.csv"}, flags...)...)
	response, err := http.Get("http://" + address + "/metrics")
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)

	family := regexp.MustCompile(`# HELP (pulse_\w+) (.*)\n# TYPE \w+ (\w+)\n(.*)`)
	metrics := map[string]metric{}
	for _, match := range family.FindAllStringSubmatch(string(text), -1) {
		m := metric{kind: match[3], meaning: match[2]}
		for _, label := range regexp.MustCompile(`(\w+)="`).FindAllStringSubmatch(match[4], -1) {
			if !slices.Contains([]string{"pipeline", "prefix", "le"}, label[1]) {
				m.label += ", by `" + label[1] + "`"
			}
		}
		metrics[match[1]] = m
	}
	require.NotEmpty(t, metrics)
	return metrics
}

func TestReferenceOfMetrics(t *testing.T) {
	core, durable := scrape(t), scrape(t, "--durable")
	all := maps.Clone(core)
	maps.Copy(all, durable)

	page := newReferencePage("Metrics", "a running service's `/metrics`")
	page.paragraph("[`pulse serve --http`](../service.md#monitoring) shows these beside Go's own. Each has the labels `pipeline` and `prefix`, and none for a stream.")
	page.table("metric", "type", "meaning")
	for _, name := range slices.Sorted(maps.Keys(all)) {
		m := all[name]
		switch (metric{}) {
		case core[name]:
			m.meaning += " In durable mode only."
		case durable[name]:
			m.meaning += " In core mode only."
		}
		page.row("`"+name+"`", m.kind+m.label, escaped(m.meaning))
	}
	page.requireCurrent(t, "metrics.md")
}
