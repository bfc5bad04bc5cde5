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

// The errors do not quote their input, which may be a secret that landed in the wrong place.
var (
	errSyntax = errors.New("must be a duration such as 90s, 5m, 1h30m or 2d, or a number of seconds")
	errMonths = errors.New("can be 1mo but no other number of months, since months differ in length: give days, or use --schedule for a job such as a quarterly one")
)

// Parse is time.ParseDuration with days, without signs, and with seconds for a bare number.
// Weeks stand alone, as in 2w, and so does 1mo, which is 30 days.
func Parse(text string) (time.Duration, error) {
	switch unit := strings.TrimLeft(text, digits); {
	case text == "1mo":
		return 30 * day, nil
	case unit == "mo":
		return 0, errMonths
	case unit == "w":
		return times(strings.TrimSuffix(text, unit), 7*day)
	case unit == "":
		text += "s"
	}
	days, rest, hasDays := strings.Cut(text, "d")
	if !hasDays {
		days, rest = "0", text
	} else if rest == "" {
		rest = "0s"
	}
	whole, daysErr := times(days, day)
	d, restErr := time.ParseDuration(rest)
	if daysErr != nil || restErr != nil || strings.ContainsAny(rest, "+-") || whole > math.MaxInt64-d {
		return 0, errSyntax
	}
	return whole + d, nil
}

const digits = "0123456789."

// times multiplies unit, which is a whole number of hours, by a decimal number.
func times(number string, unit time.Duration) (time.Duration, error) {
	hours, err := time.ParseDuration(number + "h")
	factor := unit / time.Hour
	if err != nil || strings.Trim(number, digits) != "" || hours > math.MaxInt64/factor {
		return 0, errSyntax
	}
	return hours * factor, nil
}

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
