package offline

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/signal"
)

// This file names the outputs in a folder.

// namesFolder reports whether an output's path is a folder. With several inputs, so is a new name with no extension.
func namesFolder(path string, several bool) bool {
	if path == "" || path == "-" {
		return false
	}
	info, err := os.Stat(path)
	if err == nil {
		return info.IsDir()
	}
	return os.IsPathSeparator(path[len(path)-1]) || several && filepath.Ext(path) == ""
}

// outputStems names each input's output, but for the extension: by its path below the folder that holds all the arguments.
// Inputs that differ only in their extension keep it. No two names differ only in case, which some disks ignore.
func outputStems(arguments []string, inputs []input) []string {
	root := commonFolder(arguments)
	names, uses := make([]string, len(inputs)), map[string]int{}
	stemOf := func(name string) string {
		if extension := filepath.Ext(name); extension != filepath.Base(name) {
			return strings.TrimSuffix(name, extension)
		}
		return name
	}
	for i, in := range inputs {
		name, err := filepath.Rel(root, absolute(in.path))
		if in.path == "-" {
			name = "stdin"
		} else if err != nil {
			name = filepath.Base(in.path) // It is on another drive.
		}
		names[i] = name
		uses[strings.ToLower(stemOf(name))]++
	}
	taken := map[string]bool{}
	for i, name := range names {
		if uses[strings.ToLower(stemOf(name))] == 1 {
			name = stemOf(name)
		}
		names[i] = name
		for n := 2; taken[strings.ToLower(names[i])]; n++ {
			names[i] = fmt.Sprintf("%s-%d", name, n)
		}
		taken[strings.ToLower(names[i])] = true
	}
	return names
}

func commonFolder(arguments []string) (root string) {
	for _, argument := range arguments {
		folder := absolute(argument)
		if argument == "-" {
			continue
		} else if !isFolder(argument) {
			folder = filepath.Dir(folder)
		}
		for root = cmp.Or(root, folder); root != filepath.Dir(root); root = filepath.Dir(root) {
			if below, err := filepath.Rel(root, folder); err == nil && filepath.IsLocal(below) {
				break
			}
		}
	}
	return root
}

// pathInFolder completes the name of a file's output, and makes its folder.
func (s *session) pathInFolder(to Destination, all []track) (string, error) {
	path := to.stem + "." + string(cmp.Or(to.Kind, s.usualKind(to, all)))
	if s.member != nil && s.member.team.run.protected.hasPath(path) {
		return "", fault.New(fault.BadOption, "the output %s would replace one of the files that were given; give -o another folder", path)
	}
	return path, fault.Wrap(os.MkdirAll(filepath.Dir(path), 0o777), fault.CannotSave, "cannot write %s", path)
}

// usualKind returns the kind of file that suits the outputs best.
func (s *session) usualKind(to Destination, all []track) signal.Kind {
	wanted := preferring(all, func(t track) bool {
		return slices.Contains(to.Ports, t.Name) || to.Ports == nil && slices.Contains(s.Load.Taps, t.Name)
	})
	count := func(is func(track) bool) int {
		return len(slices.DeleteFunc(slices.Clone(wanted), func(t track) bool { return !is(t) }))
	}
	alone := len(wanted) == 1 || to.Ports == nil && len(s.Load.Taps) == 0
	switch {
	case alone && count(isCaptions) == 1:
		return transcript
	case alone && count(func(t track) bool { return t.audio }) == 1:
		return signal.WAV
	case s.arrays != nil && count(isEvents) == 0:
		return signal.NPZ
	case makeOneTable(wanted):
		return signal.CSV
	}
	return signal.JSONLines
}
