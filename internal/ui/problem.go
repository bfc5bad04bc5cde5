package ui

import (
	"errors"
	"fmt"
)

// ErrUsage is the kind of every problem with flags, arguments or settings.
var ErrUsage = errors.New("bad usage or configuration")

// Problem is an error as the user sees it: one line, and what to do about it.
type Problem struct {
	Hints   []string
	kind    error // decides the exit code
	message string
}

func (p *Problem) Error() string { return p.message }
func (p *Problem) Unwrap() error { return p.kind }

// Problemf returns a problem that matches kind under errors.Is.
func Problemf(kind error, format string, args ...any) *Problem {
	return &Problem{kind: kind, message: fmt.Sprintf(format, args...)}
}

// Usagef returns a problem that matches ErrUsage.
func Usagef(format string, args ...any) *Problem { return Problemf(ErrUsage, format, args...) }

// Contradiction is the problem of two flags or settings that exclude each other.
func Contradiction(a, b string) error {
	return Usagef("%s and %s contradict each other", a, b).Hint("keep one of them")
}

// Hint adds a line of advice.
func (p *Problem) Hint(format string, args ...any) *Problem {
	p.Hints = append(p.Hints, fmt.Sprintf(format, args...))
	return p
}
