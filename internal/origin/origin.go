// Package origin finds the pipeline or model that a user names, and the files that it names in turn.
package origin

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/ops/onnx"
	"github.com/pulsed/pulsed/stream/lexicon"
	"github.com/pulsed/pulsed/stream/models"
)

const folderPipeline = "pipeline.yaml"

// An Origin is where a pipeline came from, and so where the files that it names are looked for.
type Origin struct {
	store models.Store
	// folder starts relative paths. A built-in pipeline has none.
	folder  string
	fsys    fs.FS
	address *url.URL
}

// Locate returns the path of the pipeline or model that ref names, within the origin's file system.
// If fsys is not nil, ref lies in that.
func Locate(ctx context.Context, ref string, store models.Store, fsys fs.FS) (Origin, string, error) {
	at := Origin{store: store}
	switch {
	case fsys != nil:
		at.fsys, at.folder = fsys, path.Dir(ref)
		return at, ref, nil
	case slices.Contains(Builtins(), ref):
		at.fsys = builtins
		return at, ref + ".yaml", nil
	}
	found, err := store.Resolve(ctx, ref, ".")
	if errors.Is(err, fault.ModelNotFound) && !isURL(ref) {
		return at, "", fault.New(fault.ModelNotFound, "%q is no file, folder or built-in pipeline; the built-in ones are %s", ref, fault.Alternatives(ref, Builtins()))
	} else if err != nil {
		return at, "", err
	}
	if isURL(ref) {
		at.address, err = url.Parse(ref)
		return at, found, fault.Wrap(err, fault.BadOption, "the URL")
	}
	if _, err := os.Stat(filepath.Join(found, folderPipeline)); err == nil {
		found = filepath.Join(found, folderPipeline)
	}
	found, err = modelFile(found)
	at.folder = filepath.Dir(found)
	return at, found, err
}

// WorkingFolder returns the origin of a path that was given on the command line.
func (o Origin) WorkingFolder() Origin { return Origin{store: o.store, folder: "."} }

// Embedded reports whether its files lie outside the file system.
func (o Origin) Embedded() bool { return o.fsys != nil }

// Resolve returns the path of a file that the pipeline names, and the origin that can open it.
func (o Origin) Resolve(ctx context.Context, ref string) (Origin, string, error) {
	if o.fsys != nil && o.folder != "" && !isURL(ref) && !isPublished(ref) {
		return o, path.Join(o.folder, ref), nil
	}
	if o.address != nil && !isURL(ref) && !isPublished(ref) {
		// A downloaded pipeline names files beside it on its server, and never local ones.
		address, err := o.address.Parse(ref)
		if err != nil {
			return o, "", fault.Wrap(err, fault.BadOption, "%q is no URL", ref)
		}
		ref = address.String()
	}
	if o.fsys != nil {
		o.fsys, o.folder = nil, ""
	}
	found, err := o.store.Resolve(ctx, ref, o.folder)
	return o, found, err
}

// Open opens a path that Locate or Resolve returned.
func (o Origin) Open(name string) (file fs.File, err error) {
	if o.fsys != nil {
		file, err = o.fsys.Open(name)
	} else {
		file, err = os.Open(name)
	}
	return file, fault.Wrap(err, fault.Unreadable, "cannot read")
}

// ReadModel reads an .onnx file, or the only one in a folder.
func (o Origin) ReadModel(name string) (*onnx.File, error) {
	if o.fsys == nil {
		file, err := modelFile(name)
		if err != nil {
			return nil, err
		}
		return onnx.Read(file)
	}
	data, err := fs.ReadFile(o.fsys, name)
	if err != nil {
		return nil, fault.Wrap(err, fault.Unreadable, "cannot read")
	}
	return onnx.Parse(data)
}

// ReadLexicon reads a lexicon's file or folder.
func (o Origin) ReadLexicon(name string, tokens []string, options lexicon.Options) (*lexicon.Lexicon, error) {
	if o.fsys == nil {
		return lexicon.Load(name, tokens, options)
	}
	if info, err := fs.Stat(o.fsys, name); err == nil && info.IsDir() {
		name = path.Join(name, "ngram.txt")
	}
	file, err := o.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return lexicon.Read(file, name, tokens, options)
}

// ReadTokens reads a token list.
func (o Origin) ReadTokens(name string) ([]string, error) {
	if o.fsys == nil {
		return lexicon.LoadTokens(name)
	}
	file, err := o.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return lexicon.ReadTokens(file, name)
}

// modelFile returns path or, if that is a folder, the one .onnx file in it.
func modelFile(path string) (string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return path, fault.Wrap(err, fault.ModelNotFound, "no model")
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return "", fault.Wrap(err, fault.Unreadable, "cannot look for a model")
	}
	var names []string
	for _, entry := range entries {
		if strings.EqualFold(filepath.Ext(entry.Name()), ".onnx") && !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	if len(names) != 1 {
		return "", fault.New(fault.ModelNotFound, "the folder %s must hold one .onnx file, and holds %s; name the file", path, fault.Alternatives("", names))
	}
	return filepath.Join(path, names[0]), nil
}

func isURL(ref string) bool { return strings.Contains(ref, "://") }

func isPublished(ref string) bool {
	name, _, _ := strings.Cut(ref, "/")
	_, err := models.Lookup(name)
	return err == nil
}

// IsPipeline tells a pipeline file from a model.
func IsPipeline(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

// Stem returns a file's name without its folder and extension.
func Stem(name string) string { return strings.TrimSuffix(filepath.Base(name), filepath.Ext(name)) }
