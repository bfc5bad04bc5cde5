package schedule

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	cron "github.com/netresearch/go-cron"
)

// The five fields, in their order.
const (
	minute = iota
	hour
	dayOfMonth
	month
	dayOfWeek
	fieldCount
)

var fieldInfo = [fieldCount]struct{ name, values, first string }{
	minute:     {"minute", "0 to 59", "0"},
	hour:       {"hour", "0 to 23", "0"},
	dayOfMonth: {"day of the month", "1 to 31", "1"},
	month:      {"month", "1 to 12 or jan to dec", "1"},
	dayOfWeek:  {"day of the week", "0 to 7 or sun to sat", "0"},
}

// searchYears reaches from one 29 February to the next that falls on the same day of the week.
const searchYears = 41

// Parse reads the time fields of a crontab line, or a nickname such as @daily.
// Its errors never quote what follows them, which may be a command with secrets.
func Parse(text string) (*Schedule, error) {
	fields, err := splitFields(text)
	if err != nil {
		return nil, err
	}
	// cron goes by a field's first character, so to it */2 is a star and 1-31 is not.
	star := func(i int) bool { return fields[i][0] == '*' || fields[i] == "?" }
	followsClock, eitherDay := star(minute) || star(hour), !star(dayOfMonth) && !star(dayOfWeek)

	for i, field := range fields {
		if fields[i], err = checkField(i, field); err != nil {
			return nil, err
		}
	}
	spec, err := parseFields(fields)
	if err != nil {
		return nil, err
	}
	const starBit = 1 << 63 // the parser's own idea of a star
	spec.Dom &^= starBit
	spec.Dow &^= starBit
	spec.DowOrDom, spec.Location = eitherDay, time.UTC
	if spec.Next(time.Unix(0, 0).UTC()).IsZero() {
		return nil, errors.New("it never fires, since none of its months has such a day")
	}
	return &Schedule{spec: spec, followsClock: followsClock}, nil
}

func splitFields(text string) ([]string, error) {
	const want = "minute, hour, day of the month, month and day of the week"
	fields := strings.Fields(strings.ToLower(text))
	switch n := len(fields); {
	case n > 0 && fields[0][0] == '@':
		expanded, err := expandNickname(fields[0])
		if err == nil && n > 1 {
			return nil, fmt.Errorf("something follows %s: give the schedule without the command", fields[0])
		}
		return strings.Fields(expanded), err
	case n > 0 && strings.Contains(fields[0], "tz="):
		return nil, errors.New("it starts with a time zone: give that with --tz")
	case n < fieldCount:
		return nil, fmt.Errorf("it needs five fields, in quotes, and has %d: %s", n, want)
	case n > fieldCount && isTimeField(fields[fieldCount]):
		return nil, fmt.Errorf("it has %d fields, and a crontab has five, with no seconds or year: %s", n, want)
	case n > fieldCount:
		return nil, errors.New("something follows its five fields: give the schedule without the user and the command")
	}
	return fields, nil
}

// isTimeField tells a sixth field, which is a day of the week or a year, from a command.
func isTimeField(word string) bool {
	return accepts(dayOfWeek, word) || strings.Trim(word, "0123456789,-") == ""
}

func expandNickname(name string) (string, error) {
	switch name {
	case "@yearly", "@annually":
		return "0 0 1 1 *", nil
	case "@monthly":
		return "0 0 1 * *", nil
	case "@weekly":
		return "0 0 * * 0", nil
	case "@daily", "@midnight":
		return "0 0 * * *", nil
	case "@hourly":
		return "0 * * * *", nil
	case "@reboot":
		return "", errors.New("@reboot names no time that hosts could agree on")
	case "@every":
		return "", errors.New("@every is not crontab syntax: use --once-per for a length of time")
	}
	return "", fmt.Errorf("%q is not one of @hourly, @daily, @midnight, @weekly, @monthly, @yearly and @annually", name)
}

// checkField returns field number i in a form that the parser takes. That differs for a step
// that is longer than its range, as in */60, which cron takes for the range's first value.
func checkField(i int, field string) (string, error) {
	items := strings.Split(field, ",")
	for n, item := range items {
		if accepts(i, item) {
			continue
		}
		span, stepText, _ := strings.Cut(item, "/")
		if step, err := strconv.Atoi(stepText); err != nil || step < 1 || !accepts(i, span) {
			return "", fmt.Errorf("the %s cannot be %q: it takes %s, and lists, ranges and steps of those", fieldInfo[i].name, field, fieldInfo[i].values)
		}
		first, _, _ := strings.Cut(span, "-")
		items[n] = strings.Replace(first, "*", fieldInfo[i].first, 1)
	}
	return strings.Join(items, ","), nil
}

// accepts reports whether the parser takes text as field number i.
func accepts(i int, text string) bool {
	fields := []string{"*", "*", "*", "*", "*"}
	fields[i] = text
	_, err := parseFields(fields)
	return err == nil
}

func parseFields(fields []string) (*cron.SpecSchedule, error) {
	parser := cron.MustNewParser(cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.DowOrDom)
	parsed, err := parser.WithMaxSearchYears(searchYears).Parse(strings.Join(fields, " "))
	if err != nil {
		return nil, err
	}
	return parsed.(*cron.SpecSchedule), nil
}
