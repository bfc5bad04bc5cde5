package ui

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"al.essio.dev/pkg/shellescape"
)

// IsPrintable reports whether a terminal would show text as it is.
func IsPrintable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) })
}

// escape spells out, as Go does, whatever a terminal would obey or hide.
func escape(text string) string {
	if IsPrintable(text) {
		return text
	}
	var out strings.Builder
	for text != "" {
		_, size := utf8.DecodeRuneInString(text)
		char := text[:size]
		if text = text[size:]; !IsPrintable(char) {
			char = strings.Trim(strconv.Quote(char), `"`)
		}
		out.WriteString(char)
	}
	return out.String()
}

// escapeJSON does the same for lines of JSON, whose encoder lets DEL, C1 controls and direction marks through.
func escapeJSON(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r == '\n' || strconv.IsPrint(r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// ShellWord quotes text so that a shell reads it back exactly, and a terminal shows it safely.
func ShellWord(text string) string {
	if IsPrintable(text) {
		return shellescape.Quote(text)
	}
	var out strings.Builder
	for _, b := range []byte(text) {
		if b < ' ' || b > '~' || b == '\'' || b == '\\' {
			fmt.Fprintf(&out, `\%03o`, b)
		} else {
			out.WriteByte(b)
		}
	}
	return "$'" + out.String() + "'"
}
