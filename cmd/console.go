package cmd

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/term"
)

// console is the one way out for text, and escapes all of it. Results go to stdout and the rest to stderr.
type console struct {
	stdin          *os.File
	stdout, stderr io.Writer
	quiet, verbose bool
	json           bool
	started        time.Time

	mu   sync.Mutex
	live bool // the last line of stderr is one that status may redraw
}

const (
	clearLine = "\r\x1b[K"
	wrapOff   = "\x1b[?7l"
	wrapOn    = "\x1b[?7h"
)

func isTerminal(stream io.Writer) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// isScreen reports whether w understands escape sequences.
func isScreen(w io.Writer) bool { return isTerminal(w) && os.Getenv("TERM") != "dumb" }

// complain prints an error and its hints.
func (c *console) complain(err error) {
	lines := []string{"rlock: " + escape(err.Error())}
	if p, ok := errors.AsType[*problem](err); ok {
		for _, hint := range p.hints {
			lines = append(lines, "hint: "+escape(hint))
		}
	}
	c.emit(strings.Join(lines, "\n")+"\n", false)
}

// notef prints what is worth knowing but is no error.
func (c *console) notef(format string, args ...any) {
	if !c.quiet {
		c.emit("rlock: "+escape(fmt.Sprintf(format, args...))+"\n", false)
	}
}

// stepf prints a step for --verbose.
func (c *console) stepf(format string, args ...any) {
	if c.verbose {
		c.notef("[%.1fms] %s", time.Since(c.started).Seconds()*1000, fmt.Sprintf(format, args...))
	}
}

// statusf draws a line on a screen, which whatever is printed next replaces.
func (c *console) statusf(format string, args ...any) {
	if c.quiet {
		return
	}
	line := "rlock: " + escape(fmt.Sprintf(format, args...))
	if width, _, err := term.GetSize(syscall.Stderr); err == nil && width > len("^C") {
		line = fmt.Sprintf("%.*s", width-len("^C")-1, line) // or its echo would wrap
	}
	c.emit(wrapOff+line+wrapOn, true) // some characters are two columns wide
}

func (c *console) clearStatus() { c.emit("", false) }

func (c *console) emit(text string, live bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.live {
		text = clearLine + text
	}
	if c.live = live; text != "" {
		_, _ = io.WriteString(c.stderr, text) // there is nowhere left to report it
	}
}

// print writes lines of results.
func (c *console) print(lines ...string) error {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(escape(line) + "\n")
	}
	return c.write(text.String())
}

// printJSON writes an object on a line for each value.
func printJSON[T any](c *console, values ...T) error {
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
func (c *console) write(text string) error {
	if _, err := io.WriteString(c.stdout, text); err != nil {
		return usagef("cannot write to stdout: %v", withoutPath(err))
	}
	return nil
}

// withoutPath returns what went wrong with a file, for a message that names it in its own way.
func withoutPath(err error) error {
	if cause := errors.Unwrap(err); cause != nil {
		return cause
	}
	return err
}
