package cmd

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/rlock-dev/rlock/internal/duration"
	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// progress puts a wait for a lock into words.
type progress struct {
	session  *session
	priority int
	line     *ui.Progress
	name     string
	began    time.Time
	news     atomic.Pointer[news]
}

type news struct {
	queue lock.Queue
	at    time.Time
}

func (p *progress) hear(queue lock.Queue) { p.news.Store(&news{queue, time.Now()}) }

func (p *progress) show() {
	latest := p.news.Load()
	if latest == nil {
		p.showTrouble(p.session.obstacle(p.began))
		return
	} else if err := p.session.trouble.since(latest.at); err != nil {
		p.showTrouble(p.session.obstacle(latest.at))
		return
	}
	queue := latest.queue
	queue.HeldFor += time.Since(latest.at)
	place := ""
	if queue.Place > 0 {
		place = fmt.Sprintf(", number %d in the queue", queue.Place)
	}
	if p.priority != 0 {
		place += fmt.Sprintf(", priority %d", p.priority)
	}
	wordings := []string{fmt.Sprintf("waiting for %q (%s%s): %s", queue.Name, p.waited(), place, describeQueue(queue, true))}
	if holder := queue.Holder; holder != nil { // a narrow terminal gives up all else first
		wordings = append(wordings,
			fmt.Sprintf("waiting for %q (%s%s): held by %s", queue.Name, p.waited(), place, holder.Caller),
			fmt.Sprintf("waiting %s: held by %s", p.waited(), holder.Caller),
			fmt.Sprintf("%s, held by %s", p.waited(), holder.Caller),
		)
	}
	p.line.Show(place+describeQueue(queue, false), wordings...)
}

func (p *progress) showTrouble(obstacle string) {
	if obstacle != "" {
		p.line.Show(obstacle, fmt.Sprintf("waiting for %q (%s): %s", p.name, p.waited(), obstacle))
	}
}

func (p *progress) end(acquired bool) {
	outcome := ""
	if acquired {
		outcome = fmt.Sprintf("acquired %q after %s", p.name, p.waited())
	}
	p.line.End(outcome)
}

func (p *progress) waited() string { return duration.Format(time.Since(p.began).Round(time.Second)) }

// describeQueue says who is in the way.
func describeQueue(queue lock.Queue, withAge bool) string {
	switch {
	case queue.Holders == 0:
		return "another client's key is in the way"
	case queue.Holder == nil:
		return "it has " + ui.Count(queue.Holders, "holder")
	}
	text := "held by " + queue.Holder.String()
	if withAge {
		text += " for " + duration.Format(queue.HeldFor)
	}
	if queue.Holder.Survivors != nil {
		text += ", whose job has " + describeSurvivors(*queue.Holder)
	}
	if queue.Holder.Reason != "" {
		text += fmt.Sprintf(", reason %q", queue.Holder.Reason)
	}
	if queue.Holders > 1 {
		text += ", and by " + ui.Count(queue.Holders-1, "other")
	}
	return text
}
