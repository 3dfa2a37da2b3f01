// Package lexicon holds phrases, each with an id, a frequency and its spelling in a model's tokens.
//
// It is an inner package: its names may change in any release.
package lexicon

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/pulsed/pulsed/internal/atomicfile"
	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/internal/textline"
)

const (
	fileInFolder = "ngram.txt"
	maxFileBytes = 32 << 20
	maxLines     = 1 << 20
	maxLineBytes = 4096
	// shownLines bounds the lines that an error or the warnings list.
	shownLines = 20
)

// Options say how phrases are spelled.
type Options struct {
	// FoldCase ignores letter case in phrases, tokens and look-up.
	FoldCase bool
}

// Lexicon is immutable. Its ids run from 1 to Len in file order, and 0 means no phrase.
type Lexicon struct {
	entries  []entry
	ids      map[string]int
	options  Options
	warnings []string
	repeats  int
}

type entry struct {
	phrase    string
	frequency int64
	tokens    []int32
}

// Load reads a file of "phrase,frequency" lines, or ngram.txt if path is a folder. Phrases are
// spelled with tokens, in which a token's index is its id. The error counts the lines at fault,
// and lists the first of them.
func Load(path string, tokens []string, options Options) (*Lexicon, error) {
	path = fileAt(path)
	file, err := os.Open(path)
	if err != nil {
		return nil, fault.Wrap(err, fault.FileUnreadable, "cannot read the lexicon")
	}
	defer file.Close()
	return Read(file, path, tokens, options)
}

// Read is Load for a reader. The name appears in errors.
func Read(input io.Reader, name string, tokens []string, options Options) (*Lexicon, error) {
	lines, err := readLines(input, name)
	if err != nil {
		return nil, err
	}
	if len(tokens) == 0 {
		return nil, fault.New(fault.BadLexicon, "%s cannot be spelled, since the token list is empty", name)
	}
	l := &Lexicon{ids: make(map[string]int, len(lines)), options: options}
	speller := newSpeller(tokens, options.FoldCase)
	if warning := caseWarning(tokens); options.FoldCase && warning != "" {
		l.warnings = append(l.warnings, name+": "+warning)
	}
	var code fault.Code
	var faults []string
	faulty := 0
	separator := separatorOf(lines)
	withoutTitle(lines, separator, func(text string) bool {
		_, err := speller.spell(l.key(tidy(text)))
		return err == nil
	})
	if at := totalLine(lines, separator); at >= 0 {
		l.warnings = append(l.warnings, fmt.Sprintf("%s:%d: %q is a spreadsheet's total, and is left out; if it is a phrase, change its frequency", name, at+1, lines[at]))
		lines[at] = ""
	}
	for i, line := range lines {
		phrase, frequency, err := parseLine(line, separator)
		if errors.Is(err, errNoEntry) {
			continue
		}
		if err != nil {
			code = fault.BadLexicon
		} else if err = l.add(phrase, frequency, speller, name, i+1); err != nil {
			code = cmp.Or(code, fault.Unspellable)
		}
		if err == nil {
			continue
		}
		faulty++
		if faulty <= shownLines {
			faults = append(faults, fmt.Sprintf("\n  %s:%d: %v", name, i+1, err))
		}
	}
	if faulty > shownLines {
		faults = append(faults, fmt.Sprintf("\n  and %d more", faulty-shownLines))
	}
	if l.repeats > shownLines {
		l.warnings = append(l.warnings, fmt.Sprintf("%s: %d more lines repeat a phrase", name, l.repeats-shownLines))
	}
	switch {
	case faulty > 0:
		return nil, fault.New(code, "%d of the lexicon's lines cannot be used:%s", faulty, strings.Join(faults, ""))
	case l.Len() == 0:
		return nil, fault.New(fault.BadLexicon, "%s has no phrases; write lines such as \"turn on,1\"", name)
	}
	return l, nil
}

// totalLine returns the index of a spreadsheet's row of totals, or -1. It is the last entry, is
// named for a total, and holds the sum of two or more others.
func totalLine(lines []string, separator rune) int {
	found, entries, sum := -1, 0, int64(0)
	for i, line := range lines {
		phrase, frequency, err := parseLine(line, separator)
		if err != nil {
			continue
		}
		found = -1
		if entries >= 2 && frequency == sum && sum > 0 && slices.Contains(totalNames, strings.ToLower(strings.TrimSuffix(phrase, ":"))) {
			found = i
		}
		entries, sum = entries+1, sum+frequency
	}
	return found
}

var totalNames = []string{"total", "totals", "grand total", "sum"}

func (l *Lexicon) add(phrase string, frequency int64, speller *speller, name string, line int) error {
	key := l.key(phrase)
	if id := l.ids[key]; id != 0 {
		first := &l.entries[id-1]
		first.frequency += min(frequency, math.MaxInt64-first.frequency)
		l.repeats++
		if l.repeats <= shownLines {
			l.warnings = append(l.warnings, fmt.Sprintf("%s:%d: %q repeats phrase %d, so their frequencies are added", name, line, phrase, id))
		}
		return nil
	}
	tokens, err := speller.spell(key)
	if err != nil {
		return fmt.Errorf("%q %w", phrase, err)
	}
	l.entries = append(l.entries, entry{phrase, frequency, tokens})
	l.ids[key] = len(l.entries)
	return nil
}

// tidy makes text that looks the same compare equal.
func tidy(phrase string) string { return norm.NFC.String(strings.Join(strings.Fields(phrase), " ")) }

func (l *Lexicon) key(phrase string) string {
	if l.options.FoldCase {
		return fold(phrase)
	}
	return phrase
}

// Len returns the number of phrases.
func (l *Lexicon) Len() int { return len(l.entries) }

// ID returns a phrase's id, or 0 if it is not in the lexicon.
func (l *Lexicon) ID(phrase string) int { return l.ids[l.key(tidy(phrase))] }

// Phrase returns the phrase as it was written, or "" if no phrase has this id.
func (l *Lexicon) Phrase(id int) string { return l.entry(id).phrase }

// Frequency returns the phrase's frequency, or 0 if no phrase has this id.
func (l *Lexicon) Frequency(id int) int64 { return l.entry(id).frequency }

func (l *Lexicon) entry(id int) entry {
	if id < 1 || id > len(l.entries) {
		return entry{}
	}
	return l.entries[id-1]
}

// Spellings returns each phrase's token ids. Those of the phrase with id 1 come first.
func (l *Lexicon) Spellings() [][]int32 {
	spellings := make([][]int32, len(l.entries))
	for i, e := range l.entries {
		spellings[i] = slices.Clone(e.tokens)
	}
	return spellings
}

// Warnings returns what the user should know about the file, such as a repeated phrase.
func (l *Lexicon) Warnings() []string { return slices.Clone(l.warnings) }

// Save writes a file that loads back equal, or ngram.txt if path is a folder. A failure leaves an
// older file whole.
func (l *Lexicon) Save(path string) error {
	var text []byte
	for _, e := range l.entries {
		text = appendLine(text, e.phrase, e.frequency)
	}
	if totalLine(strings.Split(string(text), "\n"), ',') >= 0 { // A repeat keeps the phrase from passing for a total.
		text = appendLine(text, l.Phrase(l.Len()), 0)
	}
	return atomicfile.WriteFile(fileAt(path), text)
}

func fileAt(path string) string {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return filepath.Join(path, fileInFolder)
	}
	return path
}

func readLines(input io.Reader, name string) (lines []string, err error) {
	scanner := textline.NewScanner(input, maxLineBytes)
	for size := 0; scanner.Scan(); {
		size += len(scanner.Bytes())
		if size > maxFileBytes || len(lines) == maxLines {
			return nil, fault.New(fault.BadLexicon, "%s is past the limit of %d lines or %d MiB", name, maxLines, maxFileBytes>>20)
		}
		lines = append(lines, scanner.Text())
		if !utf8.Valid(scanner.Bytes()) {
			return nil, fault.New(fault.BadLexicon, "%s:%d: %.60q is not UTF-8; save the file as UTF-8", name, len(lines), scanner.Text())
		}
	}
	if errors.Is(scanner.Err(), bufio.ErrTooLong) {
		return nil, fault.New(fault.BadLexicon, "%s:%d: the line is past the limit of %d bytes", name, len(lines)+1, maxLineBytes)
	}
	return lines, fault.Wrap(scanner.Err(), fault.FileUnreadable, "%s", name)
}
