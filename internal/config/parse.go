package config

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/rlock-dev/rlock/internal/duration"
)

// The errors here finish a sentence that starts with a flag or a variable.

// ParseDuration reads a duration of at least least.
func ParseDuration(text string, least time.Duration) (time.Duration, error) {
	d, err := duration.Parse(text)
	if err == nil && d < least {
		return 0, fmt.Errorf("must be at least %v", least)
	}
	return d, err
}

// Unbounded is the upper limit of a number that has none.
const Unbounded = math.MaxInt32

// ParseNumber reads a whole number from least to most.
func ParseNumber(text string, least, most int) (int, error) {
	n, err := strconv.Atoi(text)
	switch {
	case err == nil && least <= n && n <= most:
		return n, nil
	case most == Unbounded:
		return 0, fmt.Errorf("must be a whole number, %d or more", least)
	}
	return 0, fmt.Errorf("must be a whole number from %d to %d", least, most)
}

// Errors that flags share with settings.
var (
	ErrEmpty     = errors.New("is empty")
	ErrNotSwitch = errors.New("must be true or false")
)

func parseSwitch(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on", "1":
		return true, nil
	case "false", "no", "off", "0":
		return false, nil
	}
	return false, ErrNotSwitch
}
