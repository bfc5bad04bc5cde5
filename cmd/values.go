package cmd

import (
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/rlock-dev/rlock/internal/config"
	"github.com/rlock-dev/rlock/internal/duration"
)

// parsed is a flag with a parser of ours, whose errors finish the sentence "--flag ...".
type parsed[T any] struct {
	to    *T
	parse func(string) (T, error)
	kind  string
	text  string
}

func (p *parsed[T]) String() string { return p.text }
func (p *parsed[T]) Type() string   { return p.kind }

func (p *parsed[T]) Set(text string) (err error) {
	p.text = text
	*p.to, err = p.parse(text)
	return err
}

// durationValue takes a duration of at least least. What to holds is its default.
func durationValue(to *time.Duration, least time.Duration) pflag.Value {
	value := &parsed[time.Duration]{to: to, kind: "duration", parse: func(text string) (time.Duration, error) {
		return config.ParseDuration(text, least)
	}}
	if *to != 0 {
		value.text = duration.Format(*to)
	}
	return value
}

// numberValue takes a number from least to most. What to holds is its default.
func numberValue(to *int, least, most int) pflag.Value {
	return &parsed[int]{to: to, kind: "int", text: strconv.Itoa(*to), parse: func(text string) (int, error) {
		return config.ParseNumber(text, least, most)
	}}
}

const unbounded = config.Unbounded

// textValue refuses "", which is what an unset shell variable gives, and must not pass for an absent flag.
func textValue(to *string) pflag.Value {
	return &parsed[string]{to: to, kind: "string", parse: func(text string) (string, error) {
		if text == "" {
			return "", config.ErrEmpty
		}
		return text, nil
	}}
}
