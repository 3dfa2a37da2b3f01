package models

import (
	"net/http"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPullFillsTheCacheFromTheModelsFolder(t *testing.T) {
	store, file := serve(t, http.NotFound)
	var notice string
	store.Dir, store.Notify = t.TempDir(), func(text string) { notice = text }
	cached := filepath.Join(store.Cache, "m", "a.onnx")

	own := put(t, "other weights", store.Dir, "m", "a.onnx")
	path, err := Pull(t.Context(), store, file)
	require.NoError(t, err)
	require.Equal(t, own, path)
	require.Contains(t, notice, "not copied")
	require.NoFileExists(t, cached)

	put(t, weights, own)
	path, err = Pull(t.Context(), store, file)
	require.NoError(t, err)
	require.Equal(t, cached, path)
	require.Equal(t, pin, digestOf(cached))
}
