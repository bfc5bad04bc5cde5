// Package ui is all that rlock shows: messages, tables, progress and JSON, each made safe for a terminal.
package ui

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/rlock-dev/rlock/internal/textfile"
)

// Console is the one way out for text, and escapes all of it. Results go to stdout and the rest to stderr.
type Console struct {
	Stdin          *os.File
	Stdout, Stderr io.Writer
	Quiet, Verbose bool
	JSON           bool

	started time.Time
	mu      sync.Mutex
	live    bool // the last line of stderr is one that Status may redraw
}

// NewConsole returns a console on the standard streams.
func NewConsole() *Console {
	return &Console{Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, started: time.Now()}
}

const (
	clearLine = "\r\x1b[K"
	wrapOff   = "\x1b[?7l"
	wrapOn    = "\x1b[?7h"
)

// IsTerminal reports whether stream is a terminal.
func IsTerminal(stream io.Writer) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// IsScreen reports whether w understands escape sequences.
func IsScreen(w io.Writer) bool { return IsTerminal(w) && os.Getenv("TERM") != "dumb" }

// Complain prints an error and its hints.
func (c *Console) Complain(err error) {
	lines := []string{"rlock: " + escape(err.Error())}
	if p, ok := errors.AsType[*Problem](err); ok {
		for _, hint := range p.Hints {
			lines = append(lines, "hint: "+escape(hint))
		}
	}
	c.emit(strings.Join(lines, "\n")+"\n", false)
}

// Notef prints what is worth knowing but is no error.
func (c *Console) Notef(format string, args ...any) {
	if !c.Quiet {
		c.emit("rlock: "+escape(fmt.Sprintf(format, args...))+"\n", false)
	}
}

// Stepf prints a step for --verbose.
func (c *Console) Stepf(format string, args ...any) {
	if c.Verbose {
		c.Notef("[%.1fms] %s", time.Since(c.started).Seconds()*1000, fmt.Sprintf(format, args...))
	}
}

// Status draws a line on a screen, which whatever is printed next replaces.
// Of several wordings, longest first, it takes the first that fits, or else cuts the last short.
func (c *Console) Status(wordings ...string) {
	if c.Quiet {
		return
	}
	room := math.MaxInt
	if width, _, err := term.GetSize(syscall.Stderr); err == nil && width > len("^C") {
		room = width - len("^C") - 1 // or its echo would wrap
	}
	c.emit(wrapOff+fit(wordings, room)+wrapOn, true) // some characters are two columns wide
}

func fit(wordings []string, room int) string {
	var line []rune
	for _, wording := range wordings {
		if line = []rune("rlock: " + escape(wording)); len(line) <= room {
			return string(line)
		}
	}
	return string(line[:room])
}

// ClearStatus removes the line that Status drew.
func (c *Console) ClearStatus() { c.emit("", false) }

// Confirm states a fact, asks a question, and reports whether the answer is yes.
func (c *Console) Confirm(fact, question string) bool {
	c.emit(escape(fact)+"\n"+escape(question)+" [y/N] ", false)
	answer, _ := bufio.NewReader(c.Stdin).ReadString('\n') // no answer is a no
	answer = strings.ToLower(strings.TrimSpace(answer))
	return answer == "y" || answer == "yes"
}

func (c *Console) emit(text string, live bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.live {
		text = clearLine + text
	}
	if c.live = live; text != "" {
		_, _ = io.WriteString(c.Stderr, text) // there is nowhere left to report it
	}
}

// Print writes lines of results.
func (c *Console) Print(lines ...string) error {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(escape(line) + "\n")
	}
	return c.write(text.String())
}

// PrintJSON writes an object on a line for each value.
func PrintJSON[T any](c *Console, values ...T) error {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	for _, value := range values {
		if err := encoder.Encode(value); err != nil {
			return err
		}
	}
	return c.write(escapeJSON(text.String()))
}

// write is for text that is already escaped.
func (c *Console) write(text string) error {
	if _, err := io.WriteString(c.Stdout, text); err != nil {
		return Usagef("cannot write to stdout: %v", textfile.WithoutPath(err))
	}
	return nil
}
