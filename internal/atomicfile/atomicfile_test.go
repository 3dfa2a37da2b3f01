package atomicfile

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
)

func content(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func TestOlderFileStaysUntilCommit(t *testing.T) {
	for _, want := range []string{"old", "new"} {
		path := filepath.Join(t.TempDir(), "out")
		require.NoError(t, WriteFile(path, []byte("old")))
		f, err := Create(path)
		require.NoError(t, err)
		_, err = f.Write([]byte("new"))
		require.NoError(t, err)
		assert.Equal(t, "old", content(t, path))
		if want == "new" {
			require.NoError(t, f.Commit())
		}
		f.Abort()
		assert.ErrorIs(t, f.Commit(), fault.CannotSave)
		assert.Equal(t, want, content(t, path))
		entries, err := os.ReadDir(filepath.Dir(path))
		require.NoError(t, err)
		assert.Len(t, entries, 1)
	}
}

func TestLinkAndModeSurvive(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs symbolic links and Unix modes")
	}
	path, link := filepath.Join(t.TempDir(), "out"), filepath.Join(t.TempDir(), "link")
	require.NoError(t, os.WriteFile(path, nil, 0o600))
	require.NoError(t, os.Symlink(path, link))
	require.NoError(t, WriteFile(link, []byte("new")))
	assert.Equal(t, "new", content(t, path))
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), info.Mode())
}

func TestErrorsNameTheUsersPath(t *testing.T) {
	for _, path := range []string{filepath.Join(t.TempDir(), "missing", "out"), t.TempDir()} {
		err := WriteFile(path, nil)
		require.ErrorIs(t, err, fault.CannotSave)
		assert.ErrorContains(t, err, path)
		assert.NotContains(t, err.Error(), ".tmp")
	}
}
