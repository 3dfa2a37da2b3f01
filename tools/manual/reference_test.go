package manual

import (
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite the pages in docs/reference")

const updateCommand = "go test ./tools/manual -run Reference -update"

// A referencePage is the Markdown of one file in docs/reference.
type referencePage struct{ strings.Builder }

func newReferencePage(title, source string) *referencePage {
	page := &referencePage{}
	fmt.Fprintf(page, "# %s\n\n*Generated from %s by `%s`. Do not edit it.*\n", title, source, updateCommand)
	return page
}

func (p *referencePage) paragraph(text string) { fmt.Fprintf(p, "\n%s\n", text) }

func (p *referencePage) table(heads ...string) {
	fmt.Fprintf(p, "\n| %s |\n%s|\n", strings.Join(heads, " | "), strings.Repeat("|---", len(heads)))
}

func (p *referencePage) row(cells ...string) {
	for _, cell := range cells {
		fmt.Fprintf(p, "| %s ", strings.ReplaceAll(cell, "|", `\|`))
	}
	p.WriteString("|\n")
}

func (p *referencePage) requireCurrent(t *testing.T, name string) {
	path := filepath.Join(root, "docs", "reference", name)
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(p.String()), 0o644))
	}
	require.True(t, p.String() == strings.ReplaceAll(read(t, path), "\r\n", "\n"), "%s is stale; run: %s", path, updateCommand)
}

// escaped returns plain text as Markdown.
var escaped = strings.NewReplacer("<", `\<`, "*", `\*`, "$", `\$`).Replace

func codeList(names []string) string { return "`" + strings.Join(names, "`, `") + "`" }

func parse(t *testing.T, path string) *ast.File {
	file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(root, path), nil, parser.ParseComments)
	require.NoError(t, err)
	return file
}

// declarations returns the constants and variables of a source file, unexported ones included.
func declarations(t *testing.T, path string) map[string]ast.Expr {
	values := map[string]ast.Expr{}
	for node := range ast.Preorder(parse(t, path)) {
		if spec, ok := node.(*ast.ValueSpec); ok {
			for i, value := range spec.Values {
				values[spec.Names[i].Name] = value
			}
		}
	}
	return values
}
