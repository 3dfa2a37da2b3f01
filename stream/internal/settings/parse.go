package settings

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/goccy/go-yaml"
	"github.com/goccy/go-yaml/ast"
	"github.com/goccy/go-yaml/lexer"
	"github.com/goccy/go-yaml/parser"
	"github.com/goccy/go-yaml/token"

	"github.com/pulsed/pulsed/internal/fault"
	"github.com/pulsed/pulsed/stream/internal/textline"
)

// The limits on a file. Values count once for each alias that repeats them.
const (
	MaxBytes  = 256 << 10
	MaxValues = 20_000
	MaxDepth  = 16
	MaxKeys   = 1024
)

// Read parses one YAML document. Faults that leave the rest readable go to faults; any other is the error.
func Read(input io.Reader, source string, faults *Faults) (*Node, error) {
	limited := &io.LimitedReader{R: input, N: MaxBytes + 1}
	var text strings.Builder
	lines := textline.NewScanner(limited, 2*MaxBytes)
	for lines.Scan() {
		text.WriteString(lines.Text() + "\n")
	}
	if limited.N == 0 {
		return nil, fault.New(fault.PipelineTooLarge, "%s is larger than %d KiB", source, MaxBytes>>10)
	}
	if lines.Err() != nil {
		return nil, fault.Wrap(lines.Err(), fault.Unreadable, "cannot read %s", source)
	}
	return (&reader{source: source, numbered: true, faults: faults}).parse(text.String())
}

// Value parses a value that was given outside a file, such as in a flag.
func Value(text, source string, faults *Faults) (*Node, error) {
	if len(text) > MaxBytes {
		return nil, fault.New(fault.PipelineTooLarge, "%.80s is larger than %d KiB", source, MaxBytes>>10)
	}
	return (&reader{source: source, faults: faults}).parse(text)
}

type reader struct {
	source   string
	numbered bool
	faults   *Faults
	anchors  map[string]*Node
	values   int
	err      error
}

func (r *reader) place(t *token.Token) Place {
	if t == nil || !r.numbered {
		return Place{Source: r.source}
	}
	return Place{r.source, t.Position.Line, t.Position.Column}
}

func (r *reader) parse(text string) (*Node, error) {
	tokens := lexer.Tokenize(text)
	if err := r.checkSize(tokens); err != nil {
		return nil, err
	}
	file, err := parser.Parse(tokens, 0, parser.AllowDuplicateMapKey())
	if syntax, ok := errors.AsType[yaml.Error](err); ok {
		at, lines := r.place(syntax.GetToken()), strings.Split(text, "\n")
		// Quoting the line shows what an editor hides, such as a no-break space.
		number := min(max(at.Line, 1), len(lines))
		line := lines[number-1]
		return nil, fault.New(fault.PipelineSyntax, "%v: %.200s, in %.80q%s", at, syntax.GetMessage(), line, syntaxAdvice(line, lines[:number-1]))
	} else if err != nil {
		return nil, fault.Wrap(err, fault.PipelineSyntax, "%s", r.source)
	}
	r.anchors = map[string]*Node{}
	root := &Node{Place: r.place(&token.Token{Position: &token.Position{Line: 1, Column: 1}})}
	for _, document := range file.Docs {
		if _, directive := document.Body.(*ast.DirectiveNode); directive || document.Body == nil {
			continue
		}
		if next := r.convert(document.Body, 0); root.Form == Empty {
			root = next
		} else if next.Form != Empty {
			r.faults.Add(next.Place, "found a second document; expected one")
		}
	}
	return root, r.err
}

// syntaxAdvice names the usual causes that the parser's own words do not.
func syntaxAdvice(line string, above []string) string {
	switch {
	case strings.Contains(line, "\u00a0"):
		return "; replace the no-break space with a plain one"
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		return "; indent with spaces, not tabs"
	case strings.HasPrefix(strings.TrimSpace(line), "//"):
		return "; a comment starts with #"
	}
	// Such a space makes plain text of a key, which the parser notices only at a later line.
	for i, earlier := range slices.Backward(above) {
		if code, _, _ := strings.Cut(earlier, "#"); strings.Contains(code, ":\u00a0") {
			return fmt.Sprintf("; replace the no-break space in line %d with a plain one", i+1)
		}
	}
	return ""
}

// checkSize runs ahead of the parser, whose time and memory grow with the square of the nesting.
func (r *reader) checkSize(tokens token.Tokens) error {
	var flow, keys int
	var indents []int
	for i, t := range tokens {
		switch t.Type {
		case token.SequenceStartType, token.MappingStartType:
			flow++
		case token.SequenceEndType, token.MappingEndType:
			flow = max(flow-1, 0)
		case token.SequenceEntryType, token.MappingKeyType, token.MappingValueType:
			column := t.Position.Column
			if t.Type == token.MappingValueType && i > 0 {
				column = tokens[i-1].Position.Column
				keys++
			}
			for flow == 0 && len(indents) > 0 && indents[len(indents)-1] >= column {
				indents = indents[:len(indents)-1]
			}
			if flow == 0 {
				indents = append(indents, column)
			}
		}
		if flow+len(indents) > MaxDepth {
			return r.tooDeep(r.place(t))
		}
		if keys > 4*MaxKeys || i > 3*MaxValues {
			return fault.New(fault.PipelineTooLarge, "%v: there are more than %d keys or %d values", r.place(t), 4*MaxKeys, MaxValues)
		}
	}
	return nil
}

func (r *reader) tooDeep(at Place) error {
	return fault.New(fault.PipelineTooLarge, "%v: values are nested more than %d deep", at, MaxDepth)
}

func (r *reader) admit(at Place, depth int) bool {
	r.values++
	if r.err == nil && r.values > MaxValues {
		r.err = fault.New(fault.PipelineTooLarge, "%v: there are more than %d values, counting those that aliases repeat", at, MaxValues)
	}
	if r.err == nil && depth > MaxDepth {
		r.err = r.tooDeep(at)
	}
	return r.err == nil
}

func (r *reader) convert(from ast.Node, depth int) *Node {
	if from == nil {
		return &Node{Place: r.place(nil)}
	}
	n := &Node{Place: r.place(from.GetToken())}
	if !r.admit(n.Place, depth) {
		return n
	}
	switch from := from.(type) {
	case *ast.NullNode, *ast.CommentGroupNode:
	case *ast.MappingNode:
		r.mapping(n, from.Values, depth)
	case *ast.MappingValueNode:
		r.mapping(n, []*ast.MappingValueNode{from}, depth)
	case *ast.SequenceNode:
		n.Form = Sequence
		for _, item := range from.Values {
			n.Items = append(n.Items, r.convert(item, depth+1))
		}
	case *ast.AnchorNode:
		n = r.convert(from.Value, depth+1)
		r.anchors[from.Name.GetToken().Value] = n
	case *ast.AliasNode:
		name := from.Value.GetToken().Value
		if r.anchors[name] != nil {
			return r.clone(r.anchors[name], n.Place, depth)
		}
		r.faults.Add(n.Place, "found the alias *%.60s; expected one whose anchor stands above it", name)
	case *ast.TagNode:
		n = r.convert(from.Value, depth+1)
		if tag := from.Start.Value; tag == "!!str" {
			n.Quoted = true
		} else if !strings.HasPrefix(tag, "!!") || strings.Contains(tag, "/") {
			r.faults.Add(r.place(from.Start), "found the tag %.60s; expected a plain value", tag)
		}
	case *ast.MappingKeyNode:
		return r.convert(from.Value, depth+1)
	case *ast.LiteralNode:
		n.Form, n.Text, n.Quoted = Scalar, from.Value.Value, true
	default:
		t := from.GetToken()
		n.Form, n.Text, n.Quoted = Scalar, t.Value, t.Type == token.SingleQuoteType || t.Type == token.DoubleQuoteType
	}
	return n
}

func (r *reader) mapping(n *Node, pairs []*ast.MappingValueNode, depth int) {
	n.Form = Mapping
	if len(pairs) > MaxKeys {
		r.err = fault.New(fault.PipelineTooLarge, "%v: a mapping has more than %d keys", n.Place, MaxKeys)
		return
	}
	var merged []*Node
	for i, pair := range pairs {
		key, value := r.convert(pair.Key, depth+1), r.convert(pair.Value, depth+1)
		if i == 0 {
			n.Place = key.Place
		}
		if value.Form == Empty {
			value.Place = key.Place
		}
		switch earlier := n.index(key.Text); {
		case pair.Key.IsMergeKey() && value.Form == Sequence:
			merged = append(merged, value.Items...)
		case pair.Key.IsMergeKey():
			merged = append(merged, value)
		case key.Form != Scalar:
			r.faults.Add(key.Place, "found %v as a key; expected a name", key)
		case earlier >= 0:
			r.faults.Add(key.Place, "found the key %.60q again, after line %d; expected it once", key.Text, n.Entries[earlier].Key.Line)
		default:
			n.Entries = append(n.Entries, Entry{key, value})
		}
	}
	for _, other := range merged {
		if other.Form != Mapping {
			r.faults.Add(other.Place, "found %v to merge; expected a mapping", other)
		}
		for _, entry := range other.Entries {
			if n.index(entry.Key.Text) < 0 {
				n.Entries = append(n.Entries, entry)
			}
		}
	}
}

// clone gives each alias its own nodes, so that they count toward the limits and change alone.
func (r *reader) clone(from *Node, alias Place, depth int) *Node {
	n := &Node{Place: from.Place, Form: from.Form, Text: from.Text, Quoted: from.Quoted}
	if r.admit(alias, depth) {
		for _, item := range from.Items {
			n.Items = append(n.Items, r.clone(item, alias, depth+1))
		}
		for _, entry := range from.Entries {
			n.Entries = append(n.Entries, Entry{entry.Key, r.clone(entry.Value, alias, depth+1)})
		}
	}
	return n
}
