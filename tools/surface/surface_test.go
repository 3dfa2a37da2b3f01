package surface

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pulsed/pulsed/internal/fault"
)

var update = flag.Bool("update", false, "add new names to the records; removing one takes an edit by hand")

// requireRecorded compares what exists with a record, one name per line.
func requireRecorded(t *testing.T, file string, existing []string) {
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	recorded := strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' || r == '\r' })
	missingFrom := func(list, names []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(list, name) })
	}
	require.Empty(t, missingFrom(existing, recorded), "these are gone or changed, which breaks users' programs")
	if *update {
		slices.Sort(existing)
		require.NoError(t, os.WriteFile(file, []byte(strings.Join(slices.Compact(existing), "\n")+"\n"), 0o600))
		return
	}
	require.Empty(t, missingFrom(recorded, existing), "these are new; if they are meant to stay for good, run: go test ./tools/surface -update")
}

func TestErrorCodes(t *testing.T) {
	var codes []string
	for code := range fault.Meanings() {
		codes = append(codes, string(code))
	}
	requireRecorded(t, "codes.txt", codes)
}

var (
	flagLine    = regexp.MustCompile(`(?m)^ +((?:-\w, )?--[\w-]+)`)
	commandList = regexp.MustCompile(`(?s)Available Commands:\n(.*?)\n\n`)
)

func TestFlags(t *testing.T) {
	folder := t.TempDir()
	run(t, "go", "build", "-o", folder, "./cmd/...")
	var names []string
	var visit func(command ...string)
	visit = func(command ...string) {
		help := run(t, filepath.Join(folder, command[0]), slices.Concat(command[1:], []string{"--help"})...)
		names = append(names, strings.Join(command, " "))
		for _, match := range flagLine.FindAllStringSubmatch(help, -1) {
			names = append(names, strings.Join(command, " ")+" "+match[1])
		}
		if match := commandList.FindStringSubmatch(help); match != nil {
			for line := range strings.Lines(match[1]) {
				visit(append(slices.Clone(command), strings.Fields(line)[0])...)
			}
		}
	}
	visit("pulse")
	visit("pulse-bench")
	requireRecorded(t, "flags.txt", names)
}

func TestAPI(t *testing.T) {
	packages, compiled := list(t, "-export", "-deps", "./..."), map[string]string{}
	for _, p := range packages {
		compiled[p.ImportPath] = p.Export
	}
	loader := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(compiled[path]) })
	var names []string
	for _, p := range packages {
		if !strings.HasPrefix(p.ImportPath, module) || !public(p) {
			continue
		}
		loaded, err := loader.Import(p.ImportPath)
		require.NoError(t, err)
		for _, name := range loaded.Scope().Names() {
			for _, line := range describe(loaded.Scope().Lookup(name)) {
				names = append(names, p.path()+": "+line)
			}
		}
	}
	requireRecorded(t, "api.txt", names)
}

// typeText leaves out the names of parameters, which callers do not depend on.
func typeText(t types.Type) string {
	signature, isFunc := t.(*types.Signature)
	if !isFunc {
		return types.TypeString(t, (*types.Package).Name)
	}
	tuple := func(vars *types.Tuple) string {
		var texts []string
		for v := range vars.Variables() {
			texts = append(texts, typeText(v.Type()))
		}
		return strings.Join(texts, ", ")
	}
	parameters := tuple(signature.Params())
	if signature.Variadic() {
		parameters += "..."
	}
	return fmt.Sprintf("func(%s) (%s)", parameters, tuple(signature.Results()))
}

func describe(object types.Object) (lines []string) {
	name := object.Name()
	if !object.Exported() {
		return nil
	}
	if constant, ok := object.(*types.Const); ok {
		return []string{fmt.Sprintf("%s %s = %s", name, typeText(constant.Type()), constant.Val().ExactString())}
	}
	if _, isType := object.(*types.TypeName); !isType {
		return []string{name + " " + typeText(object.Type())}
	}
	receiver := types.Type(types.NewPointer(object.Type()))
	switch underlying := object.Type().Underlying().(type) {
	case *types.Struct:
		lines = append(lines, name+" struct")
		for field := range underlying.Fields() {
			if field.Exported() {
				lines = append(lines, name+"."+field.Name()+" "+typeText(field.Type()))
			}
		}
	case *types.Interface:
		// One more method would break those who implement it.
		lines, receiver = append(lines, fmt.Sprintf("%s interface of %d", name, underlying.NumMethods())), object.Type()
	default:
		lines = append(lines, name+" "+typeText(underlying))
	}
	for method := range types.NewMethodSet(receiver).Methods() {
		if method.Obj().Exported() {
			lines = append(lines, name+"."+method.Obj().Name()+" "+typeText(method.Type()))
		}
	}
	return lines
}
