// Bench measures rlock beside its peers, and prints the figures as Markdown.
// It needs Linux, and is run from its own directory: go run . -help
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"runtime/pprof"
	"slices"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9/logging"
)

// plan is what the flags ask for.
type plan struct {
	only, entrants *regexp.Regexp
	rounds         int
	length         time.Duration
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("bench: ")
	logging.Disable()

	p := plan{only: regexp.MustCompile(""), entrants: regexp.MustCompile("")}
	flag.TextVar(p.only, "only", p.only, "run the rows whose id matches this `regexp`")
	flag.TextVar(p.entrants, "entrants", p.entrants, "fill in the columns whose name matches this `regexp`")
	flag.IntVar(&p.rounds, "rounds", 3, "how many trials each figure is the median of")
	flag.DurationVar(&p.length, "time", time.Second, "the length of a contended trial; others are in proportion")
	profile := flag.String("cpuprofile", "", "write a profile of this process to `file`; try it with -entrants rlock")
	list := flag.Bool("list", false, "list the rows, and run nothing")
	flag.Parse()
	if p.rounds < 1 || p.length <= 0 || flag.NArg() > 0 {
		log.Fatal("-rounds and -time must be positive, and there are no other arguments")
	}

	tables := p.choose(commandTable(), libraryTable(), ordersTable(), waitersTable(), leasesTable(), footprintTable(), wideTable())
	if len(tables) == 0 {
		log.Fatalf("no row matches %q; -list shows their ids", p.only)
	}
	if *list {
		printIDs(tables)
		return
	}

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	l := newLab(ctx)
	defer l.Close()
	if *profile != "" {
		file, err := os.Create(*profile)
		l.must(err)
		defer file.Close()
		l.must(pprof.StartCPUProfile(file))
		defer pprof.StopCPUProfile()
	}

	start := time.Now()
	for _, t := range tables {
		var results []result
		for _, b := range t.benchmarks {
			log.Printf("%3.0fs %s", time.Since(start).Seconds(), b.id)
			results = append(results, p.run(l, b))
		}
		fmt.Print(t.markdown(results))
	}
	fmt.Print(conditions(l, p, time.Since(start)))
}

func (p plan) choose(tables ...table) (chosen []table) {
	for _, t := range tables {
		t.benchmarks = slices.DeleteFunc(t.benchmarks, func(b benchmark) bool { return !p.only.MatchString(b.id) })
		if len(t.benchmarks) > 0 {
			chosen = append(chosen, t)
		}
	}
	return chosen
}

func printIDs(tables []table) {
	for _, t := range tables {
		for _, b := range t.benchmarks {
			fmt.Printf("%-22s %s\n", b.id, b.work)
		}
	}
}
