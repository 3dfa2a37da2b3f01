// Package chart draws the commands' pictures, as SVG or PNG. It links gonum/plot and its fonts, so
// no library package may import it.
package chart

import (
	"bytes"
	"image/color"
	"os"
	"path/filepath"
	"strings"

	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/pulsed/pulsed/internal/atomicfile"
	"github.com/pulsed/pulsed/internal/fault"
)

// Figure is something to draw.
type Figure interface {
	size() vg.Point
	draw(c draw.Canvas)
}

// File is a picture that will replace an older one only once it is whole.
type File struct {
	file *atomicfile.File
	path string
}

// Create opens a picture, so that a bad path fails before the work that it is to show. The path
// must not be one of the command's other files.
func Create(path string, others ...string) (*File, error) {
	if form := formOf(path); form != ".svg" && form != ".png" {
		return nil, fault.New(fault.BadOption, "cannot draw %s; end its name in .svg or .png", path)
	}
	for _, other := range others {
		if sameFile(path, other) {
			return nil, fault.New(fault.BadOption, "the picture %s would replace an input or output; give it another name", path)
		}
	}
	file, err := atomicfile.Create(path)
	if err != nil {
		return nil, err
	}
	return &File{file, path}, nil
}

func formOf(path string) string { return strings.ToLower(filepath.Ext(path)) }

func sameFile(a, b string) bool {
	first, errFirst := os.Stat(a)
	second, errSecond := os.Stat(b)
	return filepath.Clean(a) == filepath.Clean(b) || errFirst == nil && errSecond == nil && os.SameFile(first, second)
}

// Save draws the figure, and moves the file into place.
func (f *File) Save(figure Figure) error {
	data, err := render(figure, formOf(f.path))
	if err != nil {
		return fault.Wrap(err, fault.CannotSave, "cannot draw %s", f.path)
	}
	if _, err := f.file.Write(data); err != nil {
		return err
	}
	return f.file.Commit()
}

// Abort discards the picture. After Save it does nothing, so it can be deferred.
func (f *File) Abort() { f.file.Abort() }

const pixelsPerPoint = 2

func render(figure Figure, form string) (_ []byte, err error) {
	defer fault.Recover(&err)
	size := figure.size()
	var canvas vg.CanvasWriterTo = vgsvg.New(size.X, size.Y)
	if form == ".png" {
		canvas = vgimg.PngCanvas{Canvas: vgimg.NewWith(vgimg.UseWH(size.X, size.Y), vgimg.UseDPI(pixelsPerPoint*int(vg.Inch)))}
	}
	c := draw.New(canvas)
	fill(c, color.White, c.Rectangle)
	figure.draw(c)
	var data bytes.Buffer
	if _, err := canvas.WriteTo(&data); err != nil || form == ".png" {
		return data.Bytes(), err
	}
	// Few viewers have the font, and Arial has its metrics.
	return bytes.ReplaceAll(data.Bytes(), []byte("font-family:Liberation Sans;"), []byte("font-family:Liberation Sans,Arial,sans-serif;")), nil
}
