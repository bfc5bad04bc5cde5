package ui

import "time"

// Progress reports on something slow: in one live line on a screen, and in a log on each change and once a minute.
type Progress struct {
	console  *Console
	logged   string // the state that the last line in the log was about
	loggedAt time.Time
}

// NewProgress returns a Progress that has shown nothing yet.
func (c *Console) NewProgress() *Progress { return &Progress{console: c} }

// Show reports the present state, which a log compares with the last one. The wordings are as for Status.
func (p *Progress) Show(state string, wordings ...string) {
	if IsScreen(p.console.Stderr) {
		p.console.Status(wordings...)
	} else if state != p.logged || time.Since(p.loggedAt) >= time.Minute {
		p.logged, p.loggedAt = state, time.Now()
		p.console.Notef("%s", wordings[0])
	}
}

// End removes the live line. A log that has heard of the wait gets the outcome, if there is one.
func (p *Progress) End(outcome string) {
	p.console.ClearStatus()
	if outcome != "" && p.logged != "" {
		p.console.Notef("%s", outcome)
	}
}
