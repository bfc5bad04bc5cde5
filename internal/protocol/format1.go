package protocol

import (
	"cmp"
	"strings"
)

// How to read what formats 1 and 2 stored. lua/format1.lua does the same for the scripts.

// format1Terms reads "limit ttl period flags id".
func (r *reader) format1Terms(text string) (t Terms) {
	old := reader{rest: text}
	t.Limit, t.TTL = old.number(), old.number()
	old.number()
	flags := old.word()
	t.ID, r.err = old.word(), cmp.Or(r.err, old.err)
	t.Detached, t.Retry, t.History = strings.Contains(flags, "d"), strings.Contains(flags, "r"), strings.Contains(flags, "h")
	return t
}

// briefHolder reads what follows the version in format 2: one holder's fence, terms and details, a newline, and its token.
func (r *reader) briefHolder() *Entry {
	fence := r.number()
	text, token, _ := strings.Cut(r.rest, "\n")
	terms, details, _ := strings.Cut(text, "{")
	e := freshGrant(fence, r.format1Terms(terms), "{"+details)
	e.Token = token
	return e
}

// periodEnd reads a period marker, and returns when the next run was due, or 0.
func periodEnd(marker string) (int64, error) {
	r := reader{rest: marker}
	if due, period := r.number(), r.number(); due > 0 {
		return due + period, r.err
	}
	return 0, r.err
}
