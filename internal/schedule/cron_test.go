package schedule

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// This file is a model of Debian's cron. It shares nothing with the code under test.

// A field is its text in a crontab, and a bit for each value that the text means.
type field struct {
	text string
	bits uint64
}

func (f field) has(n int) bool { return f.bits>>n&1 == 1 }
func (f field) star() bool     { return f.text[0] == '*' }

func span(text string, from, to, step int) field {
	f := field{text: text}
	for n := from; n <= to; n += step {
		f.bits |= 1 << n
	}
	return f
}

func list(items ...field) (f field) {
	for _, item := range items {
		f = field{f.text + "," + item.text, f.bits | item.bits}
	}
	f.text = f.text[1:]
	return f
}

func values(numbers ...int) field {
	var items []field
	for _, n := range numbers {
		items = append(items, span(fmt.Sprint(n), n, n, 1))
	}
	return list(items...)
}

var all = span("*", 0, 59, 1)

func randomField(r *rand.Rand, low, high int) field {
	a := low + r.IntN(high-low+1)
	b, step := a+r.IntN(high-a+1), 1+r.IntN(high+1)
	switch r.IntN(6) {
	case 0:
		return all
	case 1:
		return span(fmt.Sprintf("*/%d", step), low, high, step)
	case 2:
		return span(fmt.Sprintf("%d-%d", a, b), a, b, 1)
	case 3:
		return span(fmt.Sprintf("%d-%d/%d", a, b, step), a, b, step)
	case 4:
		return list(randomField(r, low, high), randomField(r, low, high))
	}
	return values(a)
}

type entry struct{ minute, hour, day, month, weekday field }

// randomEntry favours the hours and days on which clocks change.
func randomEntry(r *rand.Rand) entry {
	either := func(a, b field) field { return []field{a, b}[r.IntN(2)] }
	return entry{
		randomField(r, 0, 59), either(values(r.IntN(4)), randomField(r, 0, 23)),
		either(all, randomField(r, 1, 31)), either(all, either(all, randomField(r, 1, 12))), either(all, randomField(r, 0, 7)),
	}
}

func (e entry) String() string {
	return strings.Join([]string{e.minute.text, e.hour.text, e.day.text, e.month.text, e.weekday.text}, " ")
}

// matches takes minutes since 1970 on the local clock.
func (e entry) matches(clock int64) bool {
	if !e.minute.has(int(clock%60)) || !e.hour.has(int(clock/60%24)) {
		return false
	}
	date := time.Unix(clock*60, 0).UTC()
	day, weekday := e.day.has(date.Day()), e.weekday.has(int(date.Weekday())) || date.Weekday() == time.Sunday && e.weekday.has(7)
	if e.day.star() || e.weekday.star() {
		return day && weekday && e.month.has(int(date.Month()))
	}
	return (day || weekday) && e.month.has(int(date.Month()))
}

// fires wakes every minute, as cron does. Jobs with a star for the minute or hour go by the clock. The others
// go by a virtual time, which catches up when the clock jumps ahead and waits when it is set back.
func (e entry) fires(from, to time.Time) (ticks []time.Time) {
	clockAt := func(t time.Time) int64 {
		_, offset := t.Zone()
		return (t.Unix() + int64(offset)) / 60
	}
	wild, virtual := e.minute.star() || e.hour.star(), clockAt(from)-1
	for now := from; now.Before(to); now = now.Add(time.Minute) {
		clock := clockAt(now)
		due := wild && e.matches(clock)
		for virtual < clock {
			virtual++
			due = due || !wild && e.matches(virtual)
		}
		if due {
			ticks = append(ticks, now)
		}
	}
	return ticks
}
