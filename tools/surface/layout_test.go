package surface

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit"
)

const module, root = "github.com/pulsed/pulsed", "../.."

type listed struct {
	ImportPath, Name, Dir, Export string
	GoFiles, Imports, Deps        []string
}

func (p listed) path() string { return strings.TrimPrefix(p.ImportPath, module+"/") }

// importable reports whether p is a library that other modules can import.
func (p listed) importable() bool {
	return p.Name != "main" && !regexp.MustCompile(`^(examples|tools)\b|\binternal\b`).MatchString(p.path())
}

func read(t *testing.T, path ...string) string {
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func run(t *testing.T, name string, args ...string) string {
	cmd := exec.Command(name, args...)
	cmd.Dir = root
	return testkit.Output(t, cmd)
}

func list(t *testing.T, args ...string) (packages []listed) {
	args = append([]string{"list", "-json=ImportPath,Name,Dir,Export,GoFiles,Imports,Deps"}, args...)
	decoder := json.NewDecoder(strings.NewReader(run(t, "go", args...)))
	for decoder.More() {
		var p listed
		require.NoError(t, decoder.Decode(&p))
		packages = append(packages, p)
	}
	require.NotEmpty(t, packages)
	return packages
}

// covers reports whether a path is the one named or, if the name ends in "/...", below it.
func covers(name, path string) bool {
	folder, andBelow := strings.CutSuffix(name, "/...")
	return path == folder || (andBelow && strings.HasPrefix(path, folder+"/"))
}

// theMap returns the names in the first column of the tables under "The map" in the architecture's page.
func theMap(t *testing.T) (names []string) {
	_, section, found := strings.Cut(read(t, root, "docs", "architecture.md"), "\n## The map\n")
	require.True(t, found)
	section, _, _ = strings.Cut(section, "\n## ")
	for _, cell := range regexp.MustCompile(`(?m)^\|[^|]*`).FindAllString(section, -1) {
		for _, name := range regexp.MustCompile("`(.*?)`").FindAllStringSubmatch(cell, -1) {
			names = append(names, name[1])
		}
	}
	return names
}

func TestPackagesImportOnlyThoseAboveThemInTheMap(t *testing.T) {
	names, packages := theMap(t), list(t, "./...")
	placeOf := func(path string) int {
		return slices.IndexFunc(names, func(name string) bool { return covers(name, path) })
	}
	for _, name := range names {
		exists := slices.ContainsFunc(packages, func(p listed) bool { return covers(name, p.path()) })
		assert.True(t, exists, "the map in docs/architecture.md has %s, which is no package", name)
	}
	for _, p := range packages {
		if !assert.NotEqual(t, -1, placeOf(p.path()), "%s has no place in the map in docs/architecture.md", p.path()) {
			continue
		}
		for _, imported := range p.Imports {
			if path, ours := strings.CutPrefix(imported, module+"/"); ours {
				assert.LessOrEqual(t, placeOf(path), placeOf(p.path()), "%s imports %s, which is below it in the map", p.path(), path)
			}
		}
	}
}

// This order keeps internal to leaves, and the test kit to tests, wherever a new row is put.
func TestTheMapKeepsEachFolderTogether(t *testing.T) {
	var folders []string
	for _, name := range theMap(t) {
		folder, _, _ := strings.Cut(name, "/")
		if strings.HasPrefix(name, "internal/testkit") {
			folder = "testkit"
		}
		folders = append(folders, folder)
	}
	require.Equal(t, strings.Fields("internal kernels pulse ops stream bench cmd examples tools testkit"), slices.Compact(folders))
}

func TestLibrariesLinkOnlyWhatTheyNeed(t *testing.T) {
	engine, service := []string{"nats-io", "yaml"}, []string{"nats-server", "gonum.org/v1/plot"}
	banned := map[string][]string{"kernels": engine, "pulse": engine, "ops": engine, "stream": service, "bench": service}
	for _, p := range list(t, "./...") {
		folder, _, _ := strings.Cut(p.path(), "/")
		for _, name := range banned[folder] {
			linked := slices.ContainsFunc(p.Deps, func(dep string) bool { return strings.Contains(dep, name) })
			assert.False(t, linked, "%s links %s", p.path(), name)
		}
	}
}
