package manual

import (
	"path"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLinksStayWithinTheReleaseArchive(t *testing.T) {
	// These are the entries of the archive's files that keep their paths. A folder comes with its contents.
	patterns := regexp.MustCompile(`(?m)^      - (\S+)$`).FindAllStringSubmatch(read(t, root, ".goreleaser.yaml"), -1)
	for _, page := range append(docs(), "README.md", "CHANGELOG.md") {
		for _, match := range link.FindAllStringSubmatch(read(t, root, page), -1) {
			target := path.Join(path.Dir(page), match[1])
			packed := slices.ContainsFunc(patterns, func(pattern []string) bool {
				file, _ := path.Match(pattern[1], target)
				folder, _ := path.Match(pattern[1], path.Dir(target))
				return file || folder
			})
			assert.True(t, packed || match[1] == "", "%s links to %s, which .goreleaser.yaml leaves out", page, target)
		}
	}
}
