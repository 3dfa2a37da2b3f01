// Package fault holds the project's one error type and its table of stable codes.
package fault

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// Code names a failure as "phase.cause". It is an error itself, so that it suits errors.Is.
type Code string

func (c Code) Error() string { return string(c) }

// Error is a failure with a stable code.
type Error struct {
	// Code is the root cause's code.
	Code Code

	text  string
	cause error
}

// Error returns the code, then the context from the outside in, then the cause.
func (e *Error) Error() string { return string(e.Code) + ": " + e.text }

// Unwrap returns the next error of the chain.
func (e *Error) Unwrap() error { return e.cause }

// Is reports whether target is this error's code.
func (e *Error) Is(target error) bool { return target == error(e.Code) }

// New returns a root cause.
func New(code Code, format string, args ...any) error {
	return &Error{Code: code, text: fmt.Sprintf(format, args...)}
}

// Wrap adds context to err. It keeps the code that err has, and otherwise gives it code.
// Wrapping nil gives nil.
func Wrap(err error, code Code, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return &Error{Code: CodeOf(err, code), text: fmt.Sprintf(format, args...) + ": " + Text(err), cause: err}
}

// CodeOf returns the code of err, or otherwise if it has none.
func CodeOf(err error, otherwise Code) Code {
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded.Code
	}
	return otherwise
}

// Text returns the message of err without its leading code.
func Text(err error) string {
	if coded, ok := err.(*Error); ok { //nolint:errorlint // An outer error's own words must stay.
		return coded.text
	}
	return err.Error()
}

// Recover, when deferred, turns a panic into an Internal error in *err.
func Recover(err *error) {
	if value := recover(); value != nil {
		*err = FromPanic(value)
	}
}

// FromPanic describes a recovered value. The stack is the error's cause, so only its chain shows it.
func FromPanic(value any) error {
	return &Error{
		Code:  Internal,
		text:  fmt.Sprintf("%v; this is a bug, please report it with the output of --verbose", value),
		cause: errors.New(string(debug.Stack())),
	}
}
