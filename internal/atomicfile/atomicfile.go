// Package atomicfile writes a file so that a failure leaves an older one whole.
package atomicfile

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/pulsed/pulsed/internal/fault"
)

// File collects bytes under a temporary name, until Commit gives it the real one.
type File struct {
	file   *os.File
	path   string
	target string // empty for standard output, a device or a pipe
	closed bool
}

// Create starts a file that will replace path, keeping its permissions and any symbolic link to it.
// The path "-" is standard output. That, a device and a named pipe are written directly.
func Create(path string) (*File, error) {
	if path == "-" {
		return &File{file: os.Stdout, path: "standard output"}, nil
	}
	f := &File{path: path}
	older, err := os.Stat(path)
	if err == nil && !older.Mode().IsRegular() {
		f.file, err = os.OpenFile(path, os.O_WRONLY, 0)
	} else {
		err = f.openTemporary(older)
	}
	if err != nil {
		return nil, f.describe(err)
	}
	return f, nil
}

func (f *File) openTemporary(older fs.FileInfo) (err error) {
	f.target, err = filepath.EvalSymlinks(f.path)
	if err != nil {
		f.target = f.path
	}
	mode := fs.FileMode(0o666)
	if older != nil {
		mode = older.Mode().Perm()
	}
	// os.CreateTemp would ignore the umask, and give every new file mode 0600.
	name := filepath.Join(filepath.Dir(f.target), ".pulse-"+rand.Text()+".tmp")
	f.file, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err == nil && older != nil {
		_ = f.file.Chmod(mode) // Some file systems have no modes.
	}
	return err
}

// WriteFile replaces path with data.
func WriteFile(path string, data []byte) error {
	f, err := Create(path)
	if err != nil {
		return err
	}
	return f.writeWhole(data)
}

// WritePrivate replaces path with a file that only its owner can read. It is for a caller that holds a
// lock: the temporary name is fixed, so that crashes leave no more than one such file behind.
func WritePrivate(path string, data []byte) (err error) {
	f := &File{path: path, target: path}
	_ = os.Remove(path + ".tmp") // If it cannot go, the next step says so.
	f.file, err = os.OpenFile(path+".tmp", os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return f.describe(err)
	}
	return f.writeWhole(data)
}

func (f *File) writeWhole(data []byte) error {
	defer f.Abort()
	if _, err := f.Write(data); err != nil {
		return err
	}
	return f.Commit()
}

// Direct reports whether bytes go straight to their reader, so that WriteAt cannot be used.
func (f *File) Direct() bool { return f.target == "" }

// ScratchDir returns a folder for temporary data as large as the file.
func (f *File) ScratchDir() string {
	if f.Direct() {
		return os.TempDir()
	}
	return filepath.Dir(f.target)
}

func (f *File) Write(data []byte) (int, error) {
	n, err := f.file.Write(data)
	return n, f.describe(err)
}

// WriteAt overwrites earlier bytes, such as a header's sizes.
func (f *File) WriteAt(data []byte, offset int64) (int, error) {
	n, err := f.file.WriteAt(data, offset)
	return n, f.describe(err)
}

// Commit makes the file durable and moves it into place.
func (f *File) Commit() error {
	if f.closed {
		return f.describe(fs.ErrClosed)
	}
	f.closed = true
	if f.Direct() {
		return f.describe(f.close())
	}
	err := errors.Join(f.file.Sync(), f.close())
	if err == nil {
		err = os.Rename(f.file.Name(), f.target)
	}
	if err != nil {
		os.Remove(f.file.Name())
	}
	return f.describe(err)
}

// Abort discards the file. After Commit it does nothing, so it can be deferred.
func (f *File) Abort() {
	if f.closed {
		return
	}
	f.closed = true
	_ = f.close()
	if !f.Direct() {
		os.Remove(f.file.Name())
	}
}

func (f *File) close() error {
	if f.file == os.Stdout {
		return nil
	}
	return f.file.Close()
}

// describe names the user's path in place of the temporary one.
func (f *File) describe(err error) error {
	if withPath, ok := errors.AsType[*fs.PathError](err); ok {
		err = withPath.Err
	}
	return fault.Wrap(err, fault.CannotSave, "cannot write %s", f.path)
}
