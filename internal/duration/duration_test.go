package duration

import (
	"strings"
	"testing"
	"time"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, "30": 30 * time.Second, "010": 10 * time.Second, "0.5": 500 * time.Millisecond, ".5": 500 * time.Millisecond,
		"250ms": 250 * time.Millisecond, "90s": 90 * time.Second, "1h30m": 90 * time.Minute,
		"2d": 48 * time.Hour, "1.5d": 36 * time.Hour, "1d12h30m": 36*time.Hour + 30*time.Minute,
		"1w": 7 * day, "2w": 14 * day, "1mo": 30 * day,
	} {
		if got, err := Parse(text); got != want || err != nil {
			t.Errorf("Parse(%q) = %v, %v; want %v", text, got, err, want)
		}
	}
	for _, text := range []string{
		"", ".", "d", "s", "-1", "-1s", "+1s", "1d-1h", "1h2d", "1d1d", "1d5", "1h30", "1e3", "1,5", "5 m", "5M", "1..2",
		"106752d", "106751d24h", "9223372037", "w", "-1w", "1w2d", "15251w", "mo", "1mo1d",
	} {
		if got, err := Parse(text); err == nil {
			t.Errorf("Parse(%q) = %v; want an error", text, got)
		}
	}
}

func TestSeveralMonthsPointToSchedule(t *testing.T) {
	for _, text := range []string{"3mo", "12mo", "1.5mo"} {
		if got, err := Parse(text); err == nil || !strings.Contains(err.Error(), "--schedule") {
			t.Errorf("Parse(%q) = %v, %v; want an error that names --schedule", text, got, err)
		}
	}
}

func TestFormat(t *testing.T) {
	for d, want := range map[time.Duration]string{
		-time.Second: "0s", 20 * time.Microsecond: "0.02ms", 3720 * time.Microsecond: "3.7ms", 450 * time.Millisecond: "450ms",
		1590 * time.Millisecond: "1.5s", 59900 * time.Millisecond: "59s", time.Minute: "1m", 90 * time.Second: "1m30s",
		61 * time.Minute: "1h1m", 51 * time.Hour: "2d3h",
	} {
		if got := Format(d); got != want {
			t.Errorf("Format(%v) = %q; want %q", d, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"30", "0.5", "1h30m", "2d", "1.5d12h", "106751d23h", "106752d", "-1s", "1ns", "dd"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		d, err := Parse(text)
		if err != nil {
			return
		}
		if standard, err := time.ParseDuration(text); d < 0 || err == nil && standard != d {
			t.Fatalf("Parse(%q) = %v", text, d)
		}
		// What we show can be typed back, and is close.
		if back, err := Parse(Format(d)); err != nil || (back-d).Abs() > d/10+time.Microsecond {
			t.Fatalf("%v is shown as %q, which reads as %v, %v", d, Format(d), back, err)
		}
	})
}
