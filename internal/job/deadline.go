package job

import (
	"time"

	"github.com/rlock-dev/rlock/internal/clock"
)

// A deadline is the end of the lease, and sets the times for stopping the job.
type deadline struct {
	end  clock.Time
	span time.Duration // the time that was left at the last renewal
}

func deadlineOf(lease Lease) deadline {
	now := clock.Now() // first, so that a freeze between the two errs early
	left := lease.TimeLeft()
	return deadline{end: now.Add(left), span: left}
}

// margin is the time that killing the job may take.
func (d deadline) margin() time.Duration {
	return min(max(d.span/6, 50*time.Millisecond), 500*time.Millisecond)
}

// termAt is when to give up on a renewal and send SIGTERM.
func (d deadline) termAt(grace time.Duration) clock.Time {
	return min(d.end.Add(-min(grace, d.span/3)), d.killAt())
}

// killAt is the latest time for SIGKILL.
func (d deadline) killAt() clock.Time { return d.end.Add(-d.margin()) }

// lastResortAt is when the kernel takes over from a guardian that has not acted.
func (d deadline) lastResortAt() clock.Time { return d.end.Add(-d.margin() / 3) }
