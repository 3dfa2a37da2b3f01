package models

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/pulsed/pulsed/internal/atomicfile"
	"github.com/pulsed/pulsed/internal/fault"
)

// Pull is Fetch for a cache that will be taken elsewhere. If the store names its Cache, a file
// that was found in Dir is copied there, unless it is the user's own version.
func Pull(ctx context.Context, s Store, file File) (string, error) {
	found, err := s.Fetch(ctx, file)
	if err != nil || s.Cache == "" {
		return found, err
	}
	cached, err := s.cachePath(file)
	if err != nil || found == cached {
		return cached, err
	}
	if !strings.EqualFold(digestOf(found), file.SHA256) {
		if s.Notify != nil {
			s.Notify(fmt.Sprintf("%s is not the published file, so it is not copied to %s", found, s.Cache))
		}
		return found, nil
	}
	return cached, fault.Wrap(copyFile(found, cached), fault.CannotSave, "cannot copy %s to the cache", found)
}

func copyFile(from, to string) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(to), 0o777); err != nil {
		return err
	}
	return atomicfile.WriteFile(to, data)
}
