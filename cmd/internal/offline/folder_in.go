package offline

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/signal"
)

// This file turns a run's arguments into a list of files.

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir() && path != "-"
}

func absolute(path string) string {
	full, _ := filepath.Abs(path) // It fails only with no working folder, where the file cannot be opened either.
	return cmp.Or(full, path)
}

// An input is a file to run, or with err, an argument that gives none.
type input struct {
	path string
	err  error
}

// listInputs keeps the order of the arguments, and gives a folder's files by name. One that is named twice runs once.
func (s *session) listInputs(arguments []string, outputFolder string) (inputs []input, leftOut []string) {
	seen := map[string]bool{}
	for _, argument := range arguments {
		found := []input{{path: argument}}
		if isFolder(argument) {
			var others []string
			found, others = s.listFolder(argument, outputFolder)
			leftOut = append(leftOut, others...)
		}
		for _, in := range found {
			if full := absolute(in.path); !seen[full] {
				inputs, seen[full] = append(inputs, in), true
			}
		}
	}
	return inputs, leftOut
}

// listFolder finds the files that the model most likely means, at any depth, and tells the user of the rest.
func (s *session) listFolder(folder, outputFolder string) (inputs []input, leftOut []string) {
	ranks, best := map[string]rank{}, unknown
	outputs, _ := os.Stat(outputFolder)
	helpers := identify(s.helperFiles())
	root := folder + string(filepath.Separator) // which follows a link to it
	_ = filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		info, _ := os.Stat(path)
		switch {
		case err != nil:
			inputs = append(inputs, input{filepath.Clean(path), fault.Wrap(err, fault.FileUnreadable, "cannot read the folder")})
		case path == root:
		case entry.IsDir() && (isHidden(entry.Name()) || os.SameFile(info, outputs)):
			return filepath.SkipDir
		case entry.IsDir() || isHidden(entry.Name()) || helpers.has(info):
		case info != nil && !info.Mode().IsRegular():
			inputs, ranks[path] = append(inputs, input{path: path}), foreign
		default:
			inputs, ranks[path] = append(inputs, input{path: path}), s.rankOf(path)
			best = min(best, ranks[path])
		}
		return nil
	})
	inputs = slices.DeleteFunc(inputs, func(in input) bool {
		if ranks[in.path] > best {
			leftOut = append(leftOut, in.path)
		}
		return ranks[in.path] > best
	})
	if len(inputs) == 0 {
		return []input{{folder, fault.New(fault.FileUnreadable, "the folder holds no WAV, FLAC, CSV, JSON or NumPy file; for raw PCM, give --format")}}, leftOut
	}
	if len(leftOut) > 0 {
		s.Warn(fmt.Sprintf("%s: files of other kinds are left out: %d, such as %q", folder, len(leftOut), leftOut[:min(len(leftOut), 3)]))
	}
	return inputs, leftOut
}

// helperFiles returns what the run reads beside its inputs.
func (s *session) helperFiles() []string {
	return []string{s.Job.Model, s.Settings, s.Load.Hotwords, s.Load.Phrases}
}

// isHidden also knows the folder of metadata that macOS puts in archives.
func isHidden(name string) bool { return strings.HasPrefix(name, ".") || name == "__MACOSX" }

// A rank says how likely a file is to be meant. Only those of a folder's best rank are run, so that the
// labels and notes beside recordings are not.
type rank int

const (
	meant rank = iota
	possible
	note
	unknown
	foreign
)

var rawExtensions = []string{".raw", ".pcm", ".ulaw", ".mulaw", ".alaw", ".ul", ".al", ".sln"}

func (s *session) rankOf(path string) rank {
	kind, extension := signal.KindOf(path), strings.ToLower(filepath.Ext(path))
	if slices.Contains(rawExtensions, extension) {
		kind = signal.Raw
	}
	stated, hasFormat := s.Read.Kind, s.Read.Format.Encoding != ""
	takesSound := s.Pipeline != nil && s.Inputs[0].Audio
	switch {
	case kind == "" && (stated != "" || hasFormat):
		return unknown
	case kind == "" || stated != "" && kind != stated || kind == signal.Raw && !hasFormat:
		return foreign
	case extension == ".txt" || extension == ".json":
		return note
	case takesSound && kind != signal.WAV && kind != signal.FLAC && kind != signal.Raw:
		return possible
	}
	return meant
}

// A fileSet tells files by what they are, whichever link or spelling names them. It is keyed by size and time of change.
type fileSet map[[2]int64][]fs.FileInfo

func keyOf(info fs.FileInfo) [2]int64 { return [2]int64{info.Size(), info.ModTime().UnixNano()} }

func identify(paths []string) fileSet {
	set := fileSet{}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			set[keyOf(info)] = append(set[keyOf(info)], info)
		}
	}
	return set
}

func (set fileSet) has(info fs.FileInfo) bool {
	return info != nil && slices.ContainsFunc(set[keyOf(info)], func(other fs.FileInfo) bool { return os.SameFile(info, other) })
}

func (set fileSet) hasPath(path string) bool {
	info, _ := os.Stat(path)
	return set.has(info)
}
