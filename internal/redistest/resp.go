package redistest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// A Command is a request's name and arguments.
type Command []string

// Is reports whether the command has one of these names, in any case.
func (c Command) Is(names ...string) bool {
	for _, name := range names {
		if len(c) > 0 && strings.EqualFold(c[0], name) {
			return true
		}
	}
	return false
}

// Named returns a predicate for the commands that have one of these names.
func Named(names ...string) func(Command) bool {
	return func(c Command) bool { return c.Is(names...) }
}

func (c Command) encode() []byte {
	data := fmt.Appendf(nil, "*%d\r\n", len(c))
	for _, word := range c {
		data = fmt.Appendf(data, "$%d\r\n%s\r\n", len(word), word)
	}
	return data
}

var errNotRESP = errors.New("not RESP")

// parseValue returns the size of the RESP value that starts data, and the strings
// in it. The error is io.ErrUnexpectedEOF if more must be read first.
func parseValue(data []byte) (size int, words Command, err error) {
	if len(data) > 0 && !strings.ContainsRune("+-:_#,($=!*>~%", rune(data[0])) {
		return 0, nil, errNotRESP
	}
	line, _, complete := bytes.Cut(data, []byte("\r\n"))
	if !complete {
		return 0, nil, io.ErrUnexpectedEOF
	}
	size = len(line) + 2
	n, _ := strconv.Atoi(string(line[1:]))
	switch line[0] {
	case '$', '=', '!':
		if n < 0 {
			return size, nil, nil
		}
		if len(data) < size+n+2 {
			return 0, nil, io.ErrUnexpectedEOF
		}
		return size + n + 2, Command{string(data[size : size+n])}, nil
	case '%':
		n *= 2
		fallthrough
	case '*', '>', '~':
		for range n {
			more, inner, err := parseValue(data[size:])
			if err != nil {
				return 0, nil, err
			}
			size, words = size+more, append(words, inner...)
		}
	}
	return size, words, nil
}
