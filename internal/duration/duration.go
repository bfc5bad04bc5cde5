// Package duration reads and writes lengths of time as people type them.
package duration

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
)

const day = 24 * time.Hour

// The error does not quote its input, which may be a secret that landed in the wrong place.
var errSyntax = errors.New("must be a duration such as 90s, 5m, 1h30m or 2d, or a number of seconds")

// Parse is time.ParseDuration with days, without signs, and with seconds for a bare number.
func Parse(text string) (time.Duration, error) {
	if isNumber(text) {
		text += "s"
	}
	days, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		days, rest = "0", text
	} else if rest == "" {
		rest = "0s"
	}
	hours, daysErr := time.ParseDuration(days + "h")
	d, restErr := time.ParseDuration(rest)
	if daysErr != nil || restErr != nil || !isNumber(days) || strings.ContainsAny(rest, "+-") || hours > (math.MaxInt64-d)/24 {
		return 0, errSyntax
	}
	return 24*hours + d, nil
}

func isNumber(text string) bool { return strings.Trim(text, "0123456789.") == "" }

// Format gives d to two units at most, as in 2d3h, 5m or 450ms. A negative d counts as 0.
func Format(d time.Duration) string {
	switch {
	case d < time.Microsecond:
		return "0s"
	case d < 10*time.Millisecond:
		return fmt.Sprintf("%.2gms", d.Seconds()*1000)
	case d < time.Second:
		return d.Truncate(time.Millisecond).String()
	case d < 10*time.Second:
		return d.Truncate(100 * time.Millisecond).String()
	case d < time.Minute:
		return d.Truncate(time.Second).String()
	case d < time.Hour:
		return twoUnits(d/time.Minute, "m", d%time.Minute/time.Second, "s")
	case d < day:
		return twoUnits(d/time.Hour, "h", d%time.Hour/time.Minute, "m")
	}
	return twoUnits(d/day, "d", d%day/time.Hour, "h")
}

func twoUnits(large time.Duration, largeUnit string, small time.Duration, smallUnit string) string {
	if small == 0 {
		return fmt.Sprintf("%d%s", large, largeUnit)
	}
	return fmt.Sprintf("%d%s%d%s", large, largeUnit, small, smallUnit)
}
