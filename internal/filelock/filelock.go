// Package filelock keeps two services from using the same stored state. The system frees a lock when
// its process dies, so none is ever stale.
package filelock

import (
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/pulsed/pulsed/internal/fault"
)

// Folder makes a folder that only its owner can read, unless it exists, and locks it.
func Folder(path string) (unlock func(), err error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fault.Wrap(err, fault.CannotSave, "cannot use the folder %s", path)
	}
	return lock(path, filepath.Join(path, "pulse.lock"))
}

// File locks the name of a file, which need not exist and may be replaced.
func File(path string) (unlock func(), err error) { return lock(path, path+".lock") }

func lock(path, lockFile string) (unlock func(), err error) {
	held := flock.New(lockFile)
	locked, err := held.TryLock()
	if err != nil {
		return nil, fault.Wrap(err, fault.CannotSave, "cannot lock %s", path)
	}
	if !locked {
		return nil, fault.New(fault.InUse, "%s is in use by another process or service", path)
	}
	return func() { held.Close() }, nil
}
