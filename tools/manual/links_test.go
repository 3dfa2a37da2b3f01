package manual

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const root = "../.."

func read(t *testing.T, path ...string) string {
	text, err := os.ReadFile(filepath.Join(path...))
	require.NoError(t, err)
	return string(text)
}

// docs returns every page in that folder, by its path from the root.
func docs() []string {
	top, _ := fs.Glob(os.DirFS(root), "docs/*.md")
	below, _ := fs.Glob(os.DirFS(root), "docs/*/*.md")
	return slices.Concat(top, below)
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	readme := read(t, root, "README.md")
	for _, page := range docs() {
		assert.True(t, strings.Contains(readme, "("+page+")"), page)
	}
}

// anchors returns the names by which links lead to a page's headings, as GitHub spells them.
func anchors(page string) (names []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"))
	}
	return names
}

// link matches a link within the repository, with its path and its anchor.
var link = regexp.MustCompile(`\]\(([\w./@-]*)(?:#([\w-]+))?\)`)

func TestLinksLeadSomewhere(t *testing.T) {
	for _, page := range append(docs(), "README.md", "CHANGELOG.md") {
		for _, match := range link.FindAllStringSubmatch(read(t, root, page), -1) {
			target, anchor := filepath.Join(root, filepath.Dir(page), cmp.Or(match[1], filepath.Base(page))), match[2]
			_, err := os.Stat(target)
			if assert.NoError(t, err, page) && anchor != "" {
				assert.True(t, slices.Contains(anchors(read(t, target)), anchor), "%s links to #%s, which %s lacks", page, anchor, target)
			}
		}
	}
}

func TestSourcePathsExist(t *testing.T) {
	sourcePath := regexp.MustCompile("(?:`| \\./)((?:bench|cmd|examples|internal|kernels|ops|pulse|stream|tools)(?:/\\w[\\w.-]*)+)[`\\s]")
	for _, page := range append(docs(), "README.md") {
		for _, path := range sourcePath.FindAllStringSubmatch(read(t, root, page), -1) {
			_, err := os.Stat(filepath.Join(root, path[1]))
			assert.NoError(t, err, page)
		}
	}
}
