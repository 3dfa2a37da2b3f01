// Package tflitetest reads and judges TFLite cases.
package tflitetest

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/testkit"
	"github.com/pulsed/pulsed/internal/testkit/streamtest"
	"github.com/pulsed/pulsed/stream/signal"
)

// Case is a folder with model.tflite, input.npz and expected.npz.
type Case struct {
	Folder string
	// Bound holds the worst error of each output of a hybrid model.
	Bound map[string]float64
	// Carry pairs the model's explicit state.
	Carry map[string]string
}

// Name returns that of the folder.
func (c Case) Name() string { return filepath.Base(c.Folder) }

// Model returns the path of the model.
func (c Case) Model() string { return filepath.Join(c.Folder, "model.tflite") }

// Arrays reads input or expected.
func (c Case) Arrays(t testing.TB, name string) streamtest.Tensors {
	arrays, err := signal.ReadNPZ(filepath.Join(c.Folder, name+".npz"))
	require.NoError(t, err)
	require.NotEmpty(t, arrays)
	return arrays
}

// Check holds integers to be equal, and floats to their bound or else to the tolerance.
func (c Case) Check(want, got streamtest.Tensors) error {
	for name, x := range want {
		y := got[name]
		err := streamtest.Close(streamtest.Tensors{name: x}, got)
		if err == nil {
			continue
		} else if c.Bound[name] == 0 || y == nil || y.Type != x.Type || !slices.Equal(x.Shape, y.Shape) {
			return err
		}
		for i, value := range x.Floats {
			if distance := math.Abs(float64(value - y.Floats[i])); !(distance <= c.Bound[name]) {
				return fmt.Errorf("element %d of %s is off by %g, past the bound of %g", i, name, distance, c.Bound[name])
			}
		}
	}
	return nil
}

func readJSON(t testing.TB, path string, into any) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, into))
}

func folders(t testing.TB, root string) (all []string) {
	models, err := filepath.Glob(filepath.Join(root, "*", "model.tflite"))
	require.NoError(t, err)
	require.NotEmpty(t, models)
	for _, model := range models {
		all = append(all, filepath.Dir(model))
	}
	return all
}

// Exported returns the cases that tools/export_tflite_cases.py has written to a folder.
func Exported(t testing.TB, root string) (cases []Case) {
	for _, folder := range folders(t, root) {
		c := Case{Folder: folder}
		readJSON(t, filepath.Join(folder, "case.json"), &c)
		cases = append(cases, c)
	}
	return cases
}

// Corpus returns the TFLite cases of the corpus, or skips the test.
func Corpus(t testing.TB) (cases []Case) {
	var listed map[string]Case
	readJSON(t, testkit.Corpus(t, "edge", "cases.json"), &listed)
	for _, folder := range folders(t, testkit.Corpus(t, "edge")) {
		c := listed[filepath.Base(folder)]
		c.Folder = folder
		cases = append(cases, c)
	}
	return cases
}

// Converted returns a case of ops/tflite/testdata, for a test whose package lies two folders deep.
func Converted(t testing.TB, name string) Case {
	folder, err := filepath.Abs(filepath.Join("..", "..", "ops", "tflite", "testdata", "cases", name))
	require.NoError(t, err)
	c := Case{Folder: folder}
	readJSON(t, filepath.Join(folder, "case.json"), &c)
	return c
}
