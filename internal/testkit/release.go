package testkit

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/gofrs/flock"
	"github.com/stretchr/testify/require"
)

// releaseCommit is the release whose stored files every later build must open.
const releaseCommit = "1dd431c"

// ReleaseBinary returns the path of the release's own `pulse`. PULSE_RELEASE may name it. Otherwise it is
// built from git history, once for all tests and later runs. The test is skipped under -short, and
// where there is no history.
func ReleaseBinary(t testing.TB) string {
	t.Helper()
	if testing.Short() {
		t.Skip("the release's binary is not run under -short")
	}
	if ready := os.Getenv("PULSE_RELEASE"); ready != "" {
		return ready
	}
	found, err := exec.Command("git", "rev-parse", "--show-toplevel", releaseCommit+"^{commit}").Output()
	if err != nil {
		t.Skipf("git does not have the release, %s, and PULSE_RELEASE is not set", releaseCommit)
	}
	repository, commit, _ := strings.Cut(strings.TrimSpace(string(found)), "\n")

	cache, _ := os.UserCacheDir()
	folder := filepath.Join(cmp.Or(cache, os.TempDir()), "pulsed-tests", commit+"-"+runtime.GOARCH)
	require.NoError(t, os.MkdirAll(folder, 0o700))
	building := flock.New(filepath.Join(folder, "lock")) // Packages are tested side by side.
	require.NoError(t, building.Lock())
	defer building.Close()

	binary := filepath.Join(folder, "pulse.exe") // Windows needs the ending, and no other system minds it.
	if _, err := os.Stat(binary); err != nil {
		buildCommit(t, repository, commit, binary)
	}
	return binary
}

func buildCommit(t testing.TB, repository, commit, binary string) {
	t.Helper()
	source := t.TempDir()
	// An index of its own leaves the repository's as it is.
	checkout := exec.Command("git", "-C", repository, "--work-tree", source, "read-tree", "--reset", "-u", commit)
	checkout.Env = append(os.Environ(), "GIT_INDEX_FILE="+filepath.Join(t.TempDir(), "index"))
	Output(t, checkout)

	// With -trimpath off, the packages of other modules come from the cache that the tests have filled.
	build := exec.Command("go", "build", "-buildvcs=false", "-o", binary+".part", "./cmd/pulse")
	build.Dir = source
	Output(t, build)
	require.NoError(t, os.Rename(binary+".part", binary))
}
