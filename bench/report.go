package main

import (
	"fmt"
	"maps"
	"math"
	"os"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"
)

func (t table) markdown(results []result) string {
	row := func(work string, cells []string, ratio string) string {
		cells = slices.Concat([]string{work}, cells)
		if t.ratio != "" {
			cells = append(cells, ratio)
		}
		return "| " + strings.Join(cells, " | ") + " |\n"
	}
	heading := row("Work", t.columns, t.ratio)
	lines := []string{"## " + t.title + "\n\n", t.note + "\n\n", heading, strings.Repeat("|---", strings.Count(heading, "|")-1) + "|\n"}
	for _, r := range results {
		for n, f := range r.figures {
			cells := make([]string, len(t.columns))
			for i, column := range t.columns {
				if s, ok := r.best[n][column]; ok && (column != ceiling || !f.peersOnly) {
					cells[i] = f.cell(s)
				}
			}
			work := strings.TrimSuffix(r.work+": "+f.name, ": ")
			lines = append(lines, row(work, cells, f.ratios(t.columns, r.best[n])))
		}
	}
	return strings.Join(lines, "") + "\n"
}

func (f figure) cell(s score) string {
	text := strings.TrimSpace(number(s.value) + " " + f.unit)
	if s.settings != "" {
		text += " (" + s.settings + ")"
	}
	return text
}

func (f figure) ratios(columns []string, scores map[string]score) string {
	ours, measured := scores[columns[0]]
	others := maps.Clone(scores)
	delete(others, columns[0])
	if !measured || len(others) == 0 {
		return ""
	}
	against := f.against
	if against == nil {
		against = []string{bestPeer}
	}
	var ratios []string
	for _, column := range against {
		theirs, ok := others[column]
		if column == bestPeer {
			for _, s := range others {
				if s.column != ceiling && (!ok || f.lead(s, theirs) > 1) {
					theirs, ok = s, true
				}
			}
		}
		if ok && len(columns) == 2 {
			return fmt.Sprintf("%.2f×", f.lead(ours, theirs))
		} else if ok {
			ratios = append(ratios, fmt.Sprintf("%.2f× %s", f.lead(ours, theirs), theirs.column))
		}
	}
	return strings.Join(slices.Compact(ratios), ", ")
}

// bestPeer stands for whichever other column does best.
const bestPeer = "the best peer"

// number keeps three significant digits of a fraction, and groups thousands.
func number(v float64) string {
	if v < 100 && v != math.Trunc(v) {
		return strconv.FormatFloat(v, 'f', max(1, 2-int(math.Floor(math.Log10(v)))), 64)
	}
	digits := strconv.FormatFloat(v, 'f', 0, 64)
	for i := len(digits) - 3; i > 0; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// conditions says what the figures were measured on.
func conditions(l *lab, p plan, took time.Duration) string {
	proc := func(file, pattern string) string {
		text, err := os.ReadFile("/proc/" + file)
		l.must(err)
		return strings.Join(regexp.MustCompile(pattern).FindStringSubmatch(string(text))[1:], "")
	}
	versions := []string{runtime.Version(), "Redis " + l.redis().Info("redis_version")}
	versions = append(versions, l.versions...)
	build, _ := debug.ReadBuildInfo()
	for _, dep := range build.Deps {
		if strings.Contains(dep.Path, "red") || strings.Contains(dep.Path, "rueidis") {
			versions = append(versions, strings.TrimPrefix(dep.Path, "github.com/")+" "+dep.Version)
		}
	}
	var pings []string
	for _, link := range links {
		rdb := l.client(l.via(link, l.redis().Addr), tuning{})
		ping := repeat(p.length/5, func() time.Duration {
			start := time.Now()
			l.must(rdb.Ping(l.ctx).Err())
			return time.Since(start)
		})
		pings = append(pings, fmt.Sprintf("%s ms (%s a second) on the %s link", number(ping), number(1000/ping), link))
	}
	return fmt.Sprintf("## Conditions\n\n- Machine: %s, %d cores, %s/%s, kernel %s. Clients, servers and proxy share it.\n"+
		"- Versions: %s.\n- A round trip (PING): %s.\n- Medians of interleaved trials, with `-rounds %d -time %v`. The run took %v.\n",
		proc("cpuinfo", `model name\s*: (.*)|$`), runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, proc("sys/kernel/osrelease", `(.*)`),
		strings.Join(versions, ", "), strings.Join(pings, "; "), p.rounds, p.length, took.Round(time.Second))
}
