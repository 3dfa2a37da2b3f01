package onnx_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/onnx"
)

func TestExternalDataBehindLinks(t *testing.T) {
	digest := strings.Repeat("5e", 32)
	for name, c := range map[string]struct {
		// model and data are where the files lie. Any other place than given/ is linked from there.
		model, data, location string
		refused               bool
	}{
		"Hugging Face's cache":           {"hub/blobs/a1", "hub/blobs/b2", "weights", false},
		"a link to the large file alone": {"given/model.onnx", "hub/blobs/" + digest, "weights", false},
		"git-annex":                      {"objects/Xk/SHA256E--a.onnx", "objects/9f/SHA256E--" + digest + ".data", "weights", false},
		"both on another disk":           {"disk/model.onnx", "disk/data", "weights", false},
		"within the folder":              {"given/model.onnx", "given/v2/weights", "weights", false},
		"a link to some other file":      {"given/model.onnx", "home/key", "weights", true},
		"the same, from a linked model":  {"hub/blobs/a1", "home/key", "weights", true},
		"a path into the store":          {"hub/blobs/a1", "hub/blobs/b2", "../hub/blobs/b2", true},
		"a name beside the real model":   {"hub/blobs/a1", "hub/blobs/b2", "b2", true},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			require.NoError(t, os.Mkdir(filepath.Join(root, "given"), 0o700))
			place := func(at, link string, contents []byte) {
				require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, at)), 0o700))
				require.NoError(t, os.WriteFile(filepath.Join(root, at), contents, 0o600))
				if at != "given/"+link && os.Symlink(filepath.Join("..", at), filepath.Join(root, "given", link)) != nil {
					t.Skip("this system makes no links")
				}
			}
			place(c.model, "model.onnx", scaling(1, nil, "location", c.location).Bytes())
			place(c.data, "weights", littleEndian(floats{1, 2, 3}))
			f, err := onnx.Read(filepath.Join(root, "given", "model.onnx"))
			if c.refused {
				require.ErrorIs(t, err, fault.Unreadable)
				return
			}
			require.NoError(t, err)
			requireOutput(t, f, is(floats{1, 2, 3}))
		})
	}
}
