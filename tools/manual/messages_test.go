package manual

import (
	"go/ast"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A term is a constant or a field of the source, which has another spelling in a message.
type term struct{ name, spelling, comment string }

func unquoted(literal *ast.BasicLit) string {
	text, _ := strconv.Unquote(literal.Value) // The parser has checked it.
	return text
}

// jsonFields returns the fields of a struct, spelled as their keys.
func jsonFields(t *testing.T, path, typeName string) (terms []term) {
	for node := range ast.Preorder(parse(t, path)) {
		if spec, ok := node.(*ast.TypeSpec); ok && spec.Name.Name == typeName {
			for _, field := range spec.Type.(*ast.StructType).Fields.List {
				key, _, _ := strings.Cut(reflect.StructTag(unquoted(field.Tag)).Get("json"), ",")
				terms = append(terms, term{field.Names[0].Name, key, field.Doc.Text()})
			}
		}
	}
	return terms
}

// constants returns those whose names match, spelled as their texts. One that is a number
// has its text in the list that it indexes.
func constants(t *testing.T, path, pattern string, list ...ast.Expr) (terms []term) {
	for _, declaration := range parse(t, path).Decls {
		group, ok := declaration.(*ast.GenDecl)
		if !ok {
			continue
		}
		for i, spec := range group.Specs {
			value, ok := spec.(*ast.ValueSpec)
			if !ok || !regexp.MustCompile(pattern).MatchString(value.Names[0].Name) {
				continue
			}
			comment := value.Doc
			if !group.Lparen.IsValid() {
				comment = group.Doc
			}
			var text *ast.BasicLit
			if value.Values != nil {
				text, _ = value.Values[0].(*ast.BasicLit)
			}
			if text == nil {
				text = list[i].(*ast.BasicLit)
			}
			terms = append(terms, term{value.Names[0].Name, unquoted(text), comment.Text()})
		}
	}
	return terms
}

// explain lists the terms' comments, in which each Go name of these terms or the others gets its spelling.
func (p *referencePage) explain(t *testing.T, title string, terms []term, others ...term) {
	require.NotEmpty(t, terms, title)
	p.paragraph("## " + title + "\n")
	for _, entry := range terms {
		require.True(t, strings.HasPrefix(entry.comment, entry.name), "%s needs a comment that starts with its name", entry.name)
		text := strings.Join(strings.Fields(entry.comment), " ")
		for _, mentioned := range append(others, terms...) {
			text = regexp.MustCompile(`\b`+mentioned.name+`\b`).ReplaceAllString(text, "`"+mentioned.spelling+"`")
		}
		p.WriteString("- " + regexp.MustCompile(`"(.*?)"`).ReplaceAllString(text, "`$1`") + "\n")
	}
}

func TestReferenceOfMessages(t *testing.T) {
	const input, result, message = "stream/wire/input.go", "stream/wire/result.go", "stream/message.go"
	inputHeaders := declarations(t, input)["inputHeaders"].(*ast.CompositeLit).Elts
	kinds := constants(t, message, `^(End|Gap|Refused|Capped|Failed)$`)

	page := newReferencePage("Headers and statuses", "the declarations in `stream` and `stream/wire`")
	page.paragraph("[The protocol](../protocol.md) explains how these are used.")
	page.explain(t, "Headers of input", constants(t, input, `Header$`, inputHeaders...))
	page.explain(t, "Headers of results", constants(t, result, `Header$`))
	page.explain(t, "Kinds of status", kinds)
	page.explain(t, "Fields of a status", jsonFields(t, message, "Status"), kinds...)
	page.explain(t, "Reasons for an end", constants(t, message, `^End\w`))
	page.explain(t, "The answer to a query", jsonFields(t, message, "Progress"))
	page.requireCurrent(t, "messages.md")
}
