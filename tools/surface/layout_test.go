package surface

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit"
)

const module = "github.com/pulsed/pulsed"

type listed struct {
	ImportPath, Name, Export string
	Deps                     []string
}

func (p listed) path() string { return strings.TrimPrefix(p.ImportPath, module+"/") }

func run(t *testing.T, name string, args ...string) string {
	cmd := exec.Command(name, args...)
	cmd.Dir = "../.."
	return testkit.Output(t, cmd)
}

func list(t *testing.T, args ...string) (packages []listed) {
	decoder := json.NewDecoder(strings.NewReader(run(t, "go", append([]string{"list", "-json=ImportPath,Name,Export,Deps"}, args...)...)))
	for decoder.More() {
		var p listed
		require.NoError(t, decoder.Decode(&p))
		packages = append(packages, p)
	}
	require.NotEmpty(t, packages)
	return packages
}

var layers = []string{"kernels", "pulse", "ops", "stream", "bench", "cmd"}

func topFolder(path string) string {
	folder, _, _ := strings.Cut(path, "/")
	return folder
}

func TestImportsPointOnlyUp(t *testing.T) {
	for _, p := range list(t, "./...") {
		folder := topFolder(p.path())
		own := slices.Index(layers, folder)
		if own < 0 {
			require.Contains(t, []string{"internal", "examples", "tools"}, folder, "%s is outside the layout", p.path())
			continue
		}
		for _, dep := range p.Deps {
			if path, ours := strings.CutPrefix(dep, module+"/"); ours {
				require.LessOrEqual(t, slices.Index(layers, topFolder(path)), own, "%s imports %s", p.path(), path)
			}
		}
	}
}

func TestLibrariesLinkOnlyWhatTheyNeed(t *testing.T) {
	banned := map[string][]string{
		"kernels": {"nats-io", "yaml"}, "pulse": {"nats-io", "yaml"}, "ops": {"nats-io", "yaml"},
		"stream": {"nats-server", "gonum.org/v1/plot"}, "bench": {"nats-server", "gonum.org/v1/plot"},
	}
	for _, p := range list(t, "./...") {
		for _, name := range banned[topFolder(p.path())] {
			linked := slices.ContainsFunc(p.Deps, func(dep string) bool { return strings.Contains(dep, name) })
			require.False(t, linked && public(p), "%s links %s", p.path(), name)
		}
	}
}

func public(p listed) bool {
	return slices.Contains(layers, topFolder(p.path())) && p.Name != "main" && !strings.Contains(p.path(), "internal")
}
