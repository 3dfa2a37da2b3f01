package settings

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/pulsed/pulsed/internal/fault"
)

const shownFaults = 50

// Faults collects what is wrong with a file. The zero value is empty.
type Faults struct{ list []placed }

type placed struct {
	Place
	code fault.Code
	text string
}

// Add records a fault of the file itself.
func (f *Faults) Add(at Place, format string, args ...any) {
	f.list = append(f.list, placed{at, fault.BadPipeline, fmt.Sprintf(format, args...)})
}

// AddError records an error that a setting led to. It keeps the error's code.
func (f *Faults) AddError(at Place, subject string, err error) {
	f.list = append(f.list, placed{at, fault.CodeOf(err, fault.BadPipeline), subject + ": " + fault.Text(err)})
}

// Len returns the number of faults so far.
func (f *Faults) Len() int { return len(f.list) }

// Err returns nil, or one error that lists the faults by line. It has their code, if they share one.
func (f *Faults) Err() error {
	if len(f.list) == 0 {
		return nil
	}
	slices.SortStableFunc(f.list, func(a, b placed) int { return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Column, b.Column)) })
	f.list = slices.Compact(f.list)
	code := f.list[0].code
	if len(f.list) == 1 {
		return fault.New(code, "%v: %s", f.list[0].Place, f.list[0].text)
	}
	var text strings.Builder
	for i, each := range f.list {
		if each.code != code {
			code = fault.BadPipeline
		}
		if i < shownFaults {
			fmt.Fprintf(&text, "\n%v: %s", each.Place, each.text)
		}
	}
	if len(f.list) > shownFaults {
		fmt.Fprintf(&text, "\nand %d more", len(f.list)-shownFaults)
	}
	return fault.New(code, "%d faults:%s", len(f.list), text.String())
}
