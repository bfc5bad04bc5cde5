package cmd

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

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
		return parseDuration(text, least)
	}}
	if *to != 0 {
		value.text = duration.Format(*to)
	}
	return value
}

func parseDuration(text string, least time.Duration) (time.Duration, error) {
	d, err := duration.Parse(text)
	if err == nil && d < least {
		return 0, fmt.Errorf("must be at least %v", least)
	}
	return d, err
}

// numberValue takes a number from least to most. What to holds is its default.
func numberValue(to *int, least, most int) pflag.Value {
	return &parsed[int]{to: to, kind: "int", text: strconv.Itoa(*to), parse: func(text string) (int, error) {
		return parseNumber(text, least, most)
	}}
}

const unbounded = math.MaxInt32

func parseNumber(text string, least, most int) (int, error) {
	n, err := strconv.Atoi(text)
	switch {
	case err == nil && least <= n && n <= most:
		return n, nil
	case most == unbounded:
		return 0, fmt.Errorf("must be a whole number, %d or more", least)
	}
	return 0, fmt.Errorf("must be a whole number from %d to %d", least, most)
}

// textValue refuses "", which is what an unset shell variable gives, and must not pass for an absent flag.
func textValue(to *string) pflag.Value {
	return &parsed[string]{to: to, kind: "string", parse: func(text string) (string, error) {
		if text == "" {
			return "", errEmpty
		}
		return text, nil
	}}
}

var (
	errEmpty     = errors.New("is empty")
	errNotSwitch = errors.New("must be true or false")
)

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, errNotSwitch
}
