package e2e

import (
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/rlock-dev/rlock/internal/redistest"
)

func TestCronTable(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	rows := regexp.MustCompile("(?m)^\\|.*\\| `(rlock run .* -- (\\S+))` \\|$").FindAllStringSubmatch(read("../docs/cron.md"), -1)
	for _, row := range rows {
		s.install(row[2], "echo ran")
		s.expectExit(s.script("RELEASE=v42; "+row[1]), 0)
	}
	if len(rows) == 0 || s.entries("ran") != len(rows) {
		t.Errorf("%d of %d lines ran their job", s.entries("ran"), len(rows))
	}
}

func TestPodKilledWholeIsRetried(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	turn := []string{"--schedule=@yearly", "--retry-failed"}
	s.hold("worker old", append(turn, "--ttl=8s")...)
	killTogether(s.holder.Process, s.guardian())
	s.expectExit(s.own(s.run(lockName, "echo early", turn...)), exitBusy)
	s.expectExit(s.own(s.run(lockName, "echo retry", append(turn, "--wait=1m")...)), 0)
	s.expectExit(s.own(s.run(lockName, "echo again", turn...)), 0)
	s.expectTurns("old", "retry")
}

func TestHostThatLacksTheScriptCostsNoRun(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.install("backup", "echo ran")
	for night := range 40 {
		line := fmt.Sprintf("exec rlock run night%d --schedule @yearly %s -- ", night, []string{"", "--wait 1m"}[night%2])
		lacking, one, other := s.script(line+"./missing"), s.script(line+"backup"), s.script(line+"backup")
		if codes := [3]int{lacking.wait(), one.wait(), other.wait()}; codes != [3]int{127, 0, 0} || s.entries("ran") != night+1 {
			t.Fatalf("night %d: exit codes %v, and %d runs in all", night+1, codes, s.entries("ran"))
		}
	}
}

func TestHostsInDifferentZonesShareARun(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	// In these zones it is about 08:00, 12:00 and 16:00, though the date may differ.
	var zones []string
	for _, hour := range []int{8, 12, 16} {
		zones = append(zones, fmt.Sprintf("Etc/GMT%+d", (time.Now().UTC().Hour()-hour+36)%24-12))
	}
	for first := range zones {
		for i, turn := range []string{"--schedule @yearly", "--once-per 1d --tz " + zones[1]} {
			before := s.entries("ran")
			for next := range zones {
				s.expectExit(s.script(fmt.Sprintf("TZ=%s rlock run job%d%d %s -- echo ran", zones[(first+next)%3], first, i, turn)), 0)
			}
			if runs := s.entries("ran") - before; runs != 1 {
				t.Errorf("%s, first in %s: %d runs", turn, zones[first], runs)
			}
		}
	}
}

func TestSkewedClockTakesNoTurn(t *testing.T) {
	t.Parallel()
	for offset, code := range map[time.Duration]int{-6 * time.Minute: exitUnavailable, 6 * time.Minute: exitUnavailable, 90 * time.Second: 0} {
		parallel(t, offset.String(), func(t *testing.T) {
			server := redistest.Start(t)
			link := redistest.NewProxy(t, server.Addr)
			link.SetClock(redistest.Clock{Offset: offset})
			s := sceneWith(t, "RLOCK_REDIS="+link.URL())
			p := s.script("rlock run job --schedule @yearly -E 0 -- echo ran")
			if s.expectExit(p, code); code == 0 {
				s.expectTurns("ran")
				return
			}
			s.expectSaid(p, "clock is", "NTP")
			s.expectTurns()
		})
	}
}
