// Package textfile reads the small files that users name: settings, passwords, tokens and certificates.
//
// Its errors leave out the path, in case a secret was given in place of it.
package textfile

import (
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxBytes is the size of the largest file. A system's whole bundle of authorities is a quarter of it.
const MaxBytes = 1 << 20

// Read returns a file's text. A byte order mark is obeyed and removed, as Windows writes UTF-16.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, WithoutPath(err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, MaxBytes+1))
	if err != nil {
		return nil, WithoutPath(err)
	}
	if len(content) > MaxBytes {
		return nil, errors.New("it is larger than 1 MiB")
	}
	content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return content, err
}

// ReadLine returns the one line of a file that is not blank, or "" if there is none.
func ReadLine(path string) (string, error) {
	content, err := Read(path)
	if err != nil {
		return "", err
	}
	var found string
	for line := range strings.FieldsFuncSeq(string(content), func(r rune) bool { return r == '\r' || r == '\n' }) {
		switch {
		case strings.TrimSpace(line) == "":
		case found != "" || strings.Contains(line, "\x00"):
			return "", errors.New("it must hold one line of text")
		default:
			found = line
		}
	}
	return found, nil
}

// WithoutPath returns what went wrong with a file, for a message that names it in its own way.
func WithoutPath(err error) error {
	if cause := errors.Unwrap(err); cause != nil {
		return cause
	}
	return err
}
