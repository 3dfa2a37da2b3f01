package pipeline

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

// An origin is where a pipeline came from, and so where the files that it names are looked for.
type origin struct {
	store models.Store
	// folder starts relative paths. A built-in pipeline has none.
	folder  string
	fsys    fs.FS
	address *url.URL
}

// locate returns the path of the pipeline or model that ref names, within the origin's file system.
func locate(ctx context.Context, ref string, opts Options) (origin, string, error) {
	at := origin{store: opts.Store}
	switch {
	case opts.FS != nil:
		at.fsys, at.folder = opts.FS, path.Dir(ref)
		return at, ref, nil
	case slices.Contains(Builtins(), ref):
		at.fsys = builtins
		return at, ref + ".yaml", nil
	}
	found, err := opts.Store.Resolve(ctx, ref, ".")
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
	found, err = models.ModelFile(found)
	at.folder = filepath.Dir(found)
	return at, found, err
}

// resolve returns the path of a file that the pipeline names, and the origin that can open it.
func (o origin) resolve(ctx context.Context, ref string) (origin, string, error) {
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

func (o origin) open(name string) (file fs.File, err error) {
	if o.fsys != nil {
		file, err = o.fsys.Open(name)
	} else {
		file, err = os.Open(name)
	}
	return file, fault.Wrap(err, fault.Unreadable, "cannot read")
}

func (o origin) readModel(name string) (*onnx.File, error) {
	if o.fsys == nil {
		file, err := models.ModelFile(name)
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

func (o origin) readLexicon(name string, tokens []string, options lexicon.Options) (*lexicon.Lexicon, error) {
	if o.fsys == nil {
		return lexicon.Load(name, tokens, options)
	}
	file, err := o.open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return lexicon.Read(file, name, tokens, options)
}

func isURL(ref string) bool { return strings.Contains(ref, "://") }

func isPublished(ref string) bool {
	name, _, _ := strings.Cut(ref, "/")
	_, err := models.Lookup(name)
	return err == nil
}

func isPipelineFile(name string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(name)))
}

func stem(name string) string { return strings.TrimSuffix(filepath.Base(name), filepath.Ext(name)) }
