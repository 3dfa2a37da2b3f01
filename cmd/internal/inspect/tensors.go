package inspect

import (
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/pulsed/pulsed/ops/importer"
)

// Tensor is a place at which a model's file can be cut.
type Tensor struct {
	Name string `json:"name"`
	// Type and Shape are left out if they cannot be told.
	Type  string   `json:"type,omitempty"`
	Shape []string `json:"shape,omitzero"`
	// Node and Operator make it. An input has neither.
	Node        string `json:"node,omitempty"`
	Operator    string `json:"operator,omitempty"`
	Unsupported bool   `json:"unsupported,omitempty"`
	// Splits is set if all that the outputs need of the inputs passes through it.
	Splits bool `json:"splits"`
}

// Tensors lists those that follow from the inputs of a model, which need not be one that can be imported.
func Tensors(contents importer.Contents) []Tensor {
	list := []Tensor{}
	for _, found := range importer.List(contents) {
		t := Tensor{Name: found.Name, Splits: found.Splits}
		if kind := cmp.Or(found.Stored, found.Type); kind != 0 {
			t.Type = kind.String()
		}
		if found.Shape != nil {
			t.Shape = []string{}
		}
		for axis, size := range found.Shape {
			t.Shape = append(t.Shape, size.String())
			if !size.Known() {
				t.Shape[axis] = cmp.Or(found.AxisNames[axis], "?")
			}
		}
		if found.Maker != nil {
			t.Node, t.Operator, t.Unsupported = found.Maker.Name, found.Maker.Operator, !found.Maker.Supported
		}
		list = append(list, t)
	}
	return list
}

// WriteTensors prints the list for people.
func WriteTensors(w io.Writer, list []Tensor) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "  TENSOR\tTYPE\tSHAPE\tMADE BY")
	for _, t := range list {
		mark, shape, maker := " ", "-", cmp.Or(t.Operator, "input")
		if t.Splits {
			mark = "*"
		}
		if t.Shape != nil {
			shape = "[" + strings.Join(t.Shape, ", ") + "]"
		}
		if t.Unsupported {
			maker += ", which is not supported"
		}
		fmt.Fprintf(table, "%s %s\t%s\t%s\t%s\n", mark, printable(t.Name), cmp.Or(t.Type, "-"), printable(shape), printable(maker))
	}
	fmt.Fprintln(table, "\n* splits the model in two: cut there with --cut-input or --cut-output")
	return table.Flush()
}
