package cmd

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rlock-dev/rlock/internal/duration"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// progress reports on a wait: in one live line on a screen, and in a log on each change and once a minute.
type progress struct {
	*console
	name  string
	began time.Time
	news  atomic.Pointer[news]

	logged   string // what the last line in the log was about
	loggedAt time.Time
}

type news struct {
	queue lock.Queue
	at    time.Time
}

func (p *progress) hear(queue lock.Queue) { p.news.Store(&news{queue, time.Now()}) }

func (p *progress) show() {
	latest := p.news.Load()
	if latest == nil {
		return
	}
	queue := latest.queue
	queue.HeldFor += time.Since(latest.at)
	place := ""
	if queue.Place > 0 {
		place = fmt.Sprintf(", number %d in the queue", queue.Place)
	}
	line := fmt.Sprintf("waiting for %q (%s%s): %s", p.name, p.waited(), place, describeQueue(queue, true))
	if isScreen(p.stderr) {
		p.statusf("%s", line)
	} else if state := place + describeQueue(queue, false); state != p.logged || time.Since(p.loggedAt) >= time.Minute {
		p.logged, p.loggedAt = state, time.Now()
		p.notef("%s", line)
	}
}

func (p *progress) end(acquired bool) {
	p.clearStatus()
	if acquired && p.logged != "" {
		p.notef("acquired %q after %s", p.name, p.waited())
	}
}

func (p *progress) waited() string { return duration.Format(time.Since(p.began).Round(time.Second)) }

// describeQueue says who is in the way.
func describeQueue(queue lock.Queue, withAge bool) string {
	switch {
	case queue.Holders == 0:
		return "another client's key is in the way"
	case queue.Holder == nil:
		return "it has " + count(queue.Holders, "holder")
	}
	text := "held by " + queue.Holder.String()
	if withAge {
		text += " for " + duration.Format(queue.HeldFor)
	}
	if queue.Holder.Reason != "" {
		text += fmt.Sprintf(", reason %q", queue.Holder.Reason)
	}
	if queue.Holders > 1 {
		text += ", and by " + count(queue.Holders-1, "other")
	}
	return text
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
