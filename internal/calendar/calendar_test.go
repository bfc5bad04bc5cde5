package calendar

import (
	"testing"
	"time"
	_ "time/tzdata"
)

const layout = "2006-01-02 15:04:05.999 -0700"

func moment(t *testing.T, zone, text string) time.Time {
	t.Helper()
	location, err := time.LoadLocation(zone)
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := time.Parse(layout, text)
	if err != nil {
		t.Fatal(err)
	}
	return parsed.In(location)
}

func TestPeriod(t *testing.T) {
	const berlin, havana = "Europe/Berlin", "America/Havana"
	for _, c := range []struct {
		name, zone      string
		d               time.Duration
		now, start, end string
	}{
		{"day", berlin, day, "2026-06-10 00:30:00 +0200", "2026-06-10 00:00:00 +0200", "2026-06-11 00:00:00 +0200"},
		{"6h", berlin, 6 * time.Hour, "2026-06-10 12:00:00 +0200", "2026-06-10 12:00:00 +0200", "2026-06-10 18:00:00 +0200"},
		{"week", berlin, week, "2026-06-14 23:59:59 +0200", "2026-06-08 00:00:00 +0200", "2026-06-15 00:00:00 +0200"},
		{"30d", berlin, 30 * day, "2026-03-31 12:00:00 +0200", "2026-03-01 00:00:00 +0100", "2026-04-01 00:00:00 +0200"},
		{"31d", berlin, 31 * day, "2028-02-29 12:00:00 +0100", "2028-02-01 00:00:00 +0100", "2028-03-01 00:00:00 +0100"},
		{"5h from 1970", berlin, 5 * time.Hour, "1970-01-02 02:00:00 +0100", "1970-01-02 01:00:00 +0100", "1970-01-02 06:00:00 +0100"},
		{"before 1970", "UTC", day, "1969-12-31 19:00:00 +0000", "1969-12-31 00:00:00 +0000", "1970-01-01 00:00:00 +0000"},
		{"1ms", berlin, time.Millisecond, "2026-06-10 12:00:00.0015 +0200", "2026-06-10 12:00:00.001 +0200", "2026-06-10 12:00:00.002 +0200"},
		{"hour in India", "Asia/Kolkata", time.Hour, "2026-06-10 12:10:00 +0530", "2026-06-10 12:00:00 +0530", "2026-06-10 13:00:00 +0530"},
		{"last day of a leap year", berlin, day, "2040-12-31 12:00:00 +0100", "2040-12-31 00:00:00 +0100", "2041-01-01 00:00:00 +0100"},
		{"23 hours", berlin, day, "2026-03-29 12:00:00 +0200", "2026-03-29 00:00:00 +0100", "2026-03-30 00:00:00 +0200"},
		{"25 hours", berlin, day, "2026-10-25 12:00:00 +0100", "2026-10-25 00:00:00 +0200", "2026-10-26 00:00:00 +0100"},
		{"hour before it repeats", berlin, time.Hour, "2026-10-25 02:30:00 +0200", "2026-10-25 02:00:00 +0200", "2026-10-25 02:00:00 +0100"},
		{"repeated hour", berlin, time.Hour, "2026-10-25 02:30:00 +0100", "2026-10-25 02:00:00 +0100", "2026-10-25 03:00:00 +0100"},
		{"2h over the repeated hour", berlin, 2 * time.Hour, "2026-10-25 02:30:00 +0100", "2026-10-25 02:00:00 +0200", "2026-10-25 04:00:00 +0100"},
		{"no midnight", havana, day, "2026-03-08 01:00:00 -0400", "2026-03-08 01:00:00 -0400", "2026-03-09 00:00:00 -0400"},
		{"two midnights", havana, day, "2026-11-01 00:30:00 -0500", "2026-11-01 00:00:00 -0400", "2026-11-02 00:00:00 -0500"},
		{"a day that was left out", "Pacific/Apia", day, "2011-12-29 12:00:00 -1000", "2011-12-29 00:00:00 -1000", "2011-12-31 00:00:00 +1400"},
	} {
		start, end := Period(c.d, moment(t, c.zone, c.now))
		if start.Format(layout) != c.start || end.Format(layout) != c.end {
			t.Errorf("%s: from %v to %v; want from %s to %s", c.name, start, end, c.start, c.end)
		}
	}
}

func TestPeriodsTileTimeAcrossClockChanges(t *testing.T) {
	lengths := []time.Duration{
		7 * time.Minute, 15 * time.Minute, 45 * time.Minute, time.Hour, 61 * time.Minute, 90 * time.Minute,
		2 * time.Hour, 5 * time.Hour, 6 * time.Hour, day, 36 * time.Hour, week, 30 * day,
	}
	for _, zone := range []string{"Europe/Berlin", "America/Havana", "America/Santiago", "Australia/Lord_Howe", "Antarctica/Troll"} {
		changes := 0
		for noon := moment(t, zone, "2026-01-01 12:00:00 +0000"); noon.Year() == 2026; noon = noon.Add(day) {
			if offset(noon) == offset(noon.Add(day)) {
				continue
			}
			changes++
			for _, d := range lengths {
				checkTiling(t, d, noon.Add(-day), noon.Add(2*day))
			}
		}
		if changes != 2 {
			t.Errorf("%s has %d clock changes; want 2", zone, changes)
		}
	}
}

// checkTiling checks that each period begins where the last one ended, and that every moment in it names it.
func checkTiling(t *testing.T, d time.Duration, from, to time.Time) {
	t.Helper()
	for start, _ := Period(d, from); start.Before(to); {
		_, end := Period(d, start)
		if !end.After(start) {
			t.Fatalf("the %v period at %v ends at %v", d, start, end)
		}
		moments := []time.Time{end.Add(-time.Nanosecond)}
		for now := start; now.Before(end); now = now.Add(10 * time.Minute) {
			moments = append(moments, now)
		}
		for _, now := range moments {
			if s, e := Period(d, now); !s.Equal(start) || !e.Equal(end) {
				t.Fatalf("the %v period at %v is from %v to %v; want from %v to %v", d, now, s, e, start, end)
			}
		}
		start = end
	}
}
