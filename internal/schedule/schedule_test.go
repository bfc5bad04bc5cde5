package schedule

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

const layout = "2006-01-02 15:04 -0700"

func must[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

var berlin = must(LoadZone("Europe/Berlin"))

// inBerlin reads a time, which needs its offset only in a repeated hour.
func inBerlin(text string) time.Time {
	return must(time.ParseInLocation(layout[:len(text)], text, berlin)).In(berlin)
}

func TestTurn(t *testing.T) {
	for _, c := range []struct{ schedule, now, start, end string }{
		{"0 9,17 * * 1-5", "2026-06-13 12:00", "2026-06-12 17:00", "2026-06-15 09:00"},
		{"0 9,17 * * 1-5", "2026-06-15 09:00", "2026-06-15 09:00", "2026-06-15 17:00"},
		{" 0\t3  * JAN-Mar Mon,FRI\r\n", "2026-06-13 12:00", "2026-03-30 03:00", "2027-01-01 03:00"},
		{"05 04 * * 7", "2026-06-13 12:00", "2026-06-07 04:05", "2026-06-14 04:05"},
		{"0 0 * * 5-7", "2026-06-16 12:00", "2026-06-14 00:00", "2026-06-19 00:00"},
		{"10-50/20 * * * *", "2026-06-13 12:00", "2026-06-13 11:50", "2026-06-13 12:10"},
		{"*/60 */24 * * *", "2026-06-13 12:00", "2026-06-13 00:00", "2026-06-14 00:00"},
		{"0 3-5/6 */31 */12 *", "2026-06-13 12:00", "2026-01-01 03:00", "2027-01-01 03:00"},
		{"@Daily", "2026-06-13 12:00", "2026-06-13 00:00", "2026-06-14 00:00"},
		{"@weekly", "2026-06-13 12:00", "2026-06-07 00:00", "2026-06-14 00:00"},
		{"@monthly", "2026-06-13 12:00", "2026-06-01 00:00", "2026-07-01 00:00"},
		{"@yearly", "2026-06-13 12:00", "2026-01-01 00:00", "2027-01-01 00:00"},
		{"0 0 29 2 *", "2026-06-13 12:00", "2024-02-29 00:00", "2028-02-29 00:00"},
		{"0 0 29 2 */7", "2026-06-13 12:00", "2004-02-29 00:00", "2032-02-29 00:00"},

		// Either day field may match, unless one starts with a star.
		{"0 0 13 * mon", "2026-06-14 12:00", "2026-06-13 00:00", "2026-06-15 00:00"},
		{"0 0 1-31/2 * mon", "2026-06-14 12:00", "2026-06-13 00:00", "2026-06-15 00:00"},
		{"0 0 */2 * mon", "2026-06-14 12:00", "2026-06-01 00:00", "2026-06-15 00:00"},
		{"0 0 1,* * mon", "2026-06-13 12:00", "2026-06-13 00:00", "2026-06-14 00:00"},

		// Spring leaves out the hour from 02:00, and autumn repeats it.
		{"30 2 * * *", "2026-03-29 03:00", "2026-03-29 03:00", "2026-03-30 02:30"},
		{"30 2 * * *", "2026-03-29 01:59", "2026-03-28 02:30", "2026-03-29 03:00"},
		{"*/30 2 * * *", "2026-03-29 03:00", "2026-03-28 02:30", "2026-03-30 02:00"},
		{"30 2 * * *", "2026-10-25 02:10 +0100", "2026-10-25 02:30 +0200", "2026-10-26 02:30"},
		{"30 * * * *", "2026-10-25 02:10 +0100", "2026-10-25 02:30 +0200", "2026-10-25 02:30 +0100"},
		{"@hourly", "2026-10-25 02:10 +0100", "2026-10-25 02:00 +0100", "2026-10-25 03:00"},
	} {
		start, end := must(Parse(c.schedule)).Turn(inBerlin(c.now))
		if !start.Equal(inBerlin(c.start)) || !end.Equal(inBerlin(c.end)) || start.Location() != berlin || end.Location() != berlin {
			t.Errorf("%q at %s: from %v to %v; want from %s to %s", c.schedule, c.now, start, end, c.start, c.end)
		}
	}
}

func TestJobWhoseOnlyHourIsLeftOutStillHasATurn(t *testing.T) {
	now := inBerlin("2026-06-13 12:00")
	if start, end := must(Parse("* 2 25-31 3 */7")).Turn(now); !start.Before(now) || !end.After(now) {
		t.Errorf("from %v to %v", start, end)
	}
}

func TestRefusals(t *testing.T) {
	for text, cause := range map[string]string{
		"": "five fields", "0 3 * *": "has 4", "@reboot": "@reboot names no time", "@every 5m": "--once-per", "@manual": "@daily",
		"0 0 3 * * *": "no seconds", "0 0 3 * * mon": "no seconds", "0 3 * * * 2027": "or year", "CRON_TZ=UTC 0 3 * * *": "--tz",
		"0 3 * * * backup --key secret": "without the user and the command", "@daily backup secret": "without the command",
		"0 0 30 2 *": "never fires", "0 0 31 apr,jun *": "never fires",
		"60 * * * *": "the minute", "0 24 * * *": "the hour", "0 0 0 * *": "day of the month", "0 0 L * *": "day of the month",
		"0 0 * 13 *": "the month", "0 0 * * 8": "day of the week", "*/0 * * * *": "the minute", "1,,2 * * * *": "the minute",
	} {
		if _, err := Parse(text); !strings.Contains(fmt.Sprint(err), cause) || strings.Contains(fmt.Sprint(err), "secret") {
			t.Errorf("%q: got %v, want %q", text, err, cause)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"0 9,17 * * 1-5", "*/60 2 29 feb */7", "@daily", "? ? ? ? ?", "0 0 * * fri-mon"} {
		f.Add(seed)
	}
	now := inBerlin("2026-10-25 02:10 +0100")
	f.Fuzz(func(t *testing.T, text string) {
		if s, err := Parse(text); err == nil {
			if start, end := s.Turn(now); start.After(now) || !end.After(now) {
				t.Fatalf("%q: from %v to %v", text, start, end)
			}
		}
	})
}

func TestZones(t *testing.T) {
	for _, name := range []string{"", "Local", "Europe/Berlinn", "+02:00", "../zone"} {
		if _, err := LoadZone(name); !strings.Contains(fmt.Sprint(err), "unknown time zone") {
			t.Errorf("%q: got %v", name, err)
		}
	}
	for tz, want := range map[string]string{
		"": time.Local.String(), ":/etc/localtime": time.Local.String(), "Asia/Tokyo": "Asia/Tokyo", ":Asia/Tokyo": "Asia/Tokyo",
		"Asia/Tokio": `TZ: unknown time zone "Asia/Tokio"`, "/no/such/zone": "TZ: open /no/such/zone",
	} {
		t.Setenv("TZ", tz)
		if got := fmt.Sprint(LocalZone()); !strings.Contains(got, want) {
			t.Errorf("TZ=%s: got %s, want %s", tz, got, want)
		}
	}
}
