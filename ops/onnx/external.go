package onnx

import (
	"cmp"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/internal/limit"
	"github.com/pulsed/pulsed/ops/internal/modelfile"
	"github.com/pulsed/pulsed/ops/onnx/internal/format"
)

// A diskFolder holds a model's external data. Unlike os.DirFS it follows a link only to where such
// data is kept, since a link in a downloaded archive could make any file into weights.
type diskFolder struct{ model string }

// storedByDigest matches the files of a content store, such as Hugging Face's cache, DVC or git-annex.
var storedByDigest = regexp.MustCompile(`/blobs/[^/]+$|[0-9a-f]{30}[^/]*$`)

func (d diskFolder) resolve(name string) (string, error) {
	local, err := filepath.Localize(name)
	if err != nil {
		return "", fault.New(fault.Unreadable, "its path leads out of that folder")
	}
	target, err := realPath(filepath.Join(filepath.Dir(d.model), local))
	if err != nil || storedByDigest.MatchString(filepath.ToSlash(target)) {
		return target, err
	}
	folder, folderErr := realPath(filepath.Dir(d.model))
	model, err := realPath(d.model)
	if err := cmp.Or(folderErr, err); err != nil {
		return "", err
	}
	for _, allowed := range []string{folder, filepath.Dir(model)} {
		if within, err := filepath.Rel(allowed, target); err == nil && filepath.IsLocal(within) {
			return target, nil
		}
	}
	return "", fault.New(fault.Unreadable, "it is a link to %s; if that is the model's data, copy it here, or move the model beside it and link to both", target)
}

func realPath(name string) (string, error) {
	name, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(name)
}

func (d diskFolder) Open(name string) (fs.File, error) {
	target, err := d.resolve(name)
	if err != nil {
		return nil, err
	}
	return os.Open(target)
}

// Stat does not open the file, which would wait for ever on a named pipe.
func (d diskFolder) Stat(name string) (fs.FileInfo, error) {
	target, err := d.resolve(name)
	if err != nil {
		return nil, err
	}
	return os.Stat(target)
}

// readExternal loads the tensors that lie in other files, which must be within the folder.
func readExternal(g *format.Graph, folder fs.FS, budget int64, store *modelfile.Store, hasher *modelfile.Hasher) error {
	tensors := slices.Clone(g.Initializers)
	eachNode(g, func(n *format.Node) {
		for _, name := range slices.Sorted(maps.Keys(n.Attributes)) {
			if a := n.Attributes[name]; a.Tensor != nil {
				tensors = append(tensors, a.Tensor)
			} else if a.Graph != nil {
				tensors = append(tensors, a.Graph.Initializers...)
			}
		}
	})
	for _, t := range tensors {
		location, external := t.External["location"]
		if !external {
			continue
		}
		if folder == nil {
			return fault.New(fault.Unreadable, "tensor %q lies in the external file %q; read the model with Read, or with ReadFS if it is embedded", t.Name, location)
		}
		cleaned := path.Clean(location)
		data, offset, err := readExternalData(t, folder, cleaned, budget)
		if err != nil {
			return fault.Wrap(err, fault.Unreadable, "tensor %q lies in the external file %q, which must be in the model's folder", t.Name, location)
		}
		budget -= int64(len(data))
		hasher.Add(data)
		t.Raw, t.Section = data, nil
		if len(data) >= modelfile.LeastSection {
			origin := modelfile.Origin{Name: location, Open: func() (fs.File, error) { return folder.Open(cleaned) }}
			t.Raw, t.Section = nil, store.Add(origin, offset, data)
		}
	}
	return nil
}

func readExternalData(t *format.Tensor, folder fs.FS, location string, budget int64) (data []byte, offset int64, _ error) {
	info, err := fs.Stat(folder, location)
	if err != nil {
		return nil, 0, err
	}
	section := [2]int64{0, -1}
	for i, key := range []string{"offset", "length"} {
		if text, given := t.External[key]; given {
			section[i], err = strconv.ParseInt(text, 10, 64)
			if err != nil {
				return nil, 0, err
			}
		}
	}
	offset, length := section[0], section[1]
	if length == -1 {
		length = info.Size() - offset
	}
	if !info.Mode().IsRegular() || offset < 0 || length < 0 || length > info.Size()-offset {
		return nil, 0, fault.New(fault.Unreadable, "the file has %d bytes, and the tensor takes %d from %d on", info.Size(), length, offset)
	} else if length > budget {
		return nil, 0, fault.New(fault.ModelTooLarge, "the model is past the limit of %d MiB", limit.FileBytes>>20)
	}
	file, err := folder.Open(location)
	if err != nil {
		return nil, 0, err
	}
	defer file.Close()
	sections, ok := file.(io.ReaderAt)
	if !ok {
		return nil, 0, fault.New(fault.Unreadable, "the file system's files have no ReadAt")
	}
	data = make([]byte, length)
	_, err = sections.ReadAt(data, offset)
	return data, offset, err
}
