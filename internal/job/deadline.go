package job

import (
	"time"

	"github.com/rlock-dev/rlock/internal/clock"
)

const minMargin, maxMargin = 50 * time.Millisecond, 500 * time.Millisecond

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

// followLease turns what happens to lease into messages for a supervisor, until done is closed.
func followLease(lease Lease, current deadline, done <-chan struct{}) <-chan message {
	updates := make(chan message)
	go func() {
		ended := lease.Context().Done()
		var recheck <-chan time.Time
		for {
			var m *message
			select {
			case <-lease.Renewed():
				current = current.renewed(deadlineOf(lease))
				m = newMessage(msgRenewed)
			case <-ended:
			case <-recheck:
			case <-done:
				return
			}
			if m == nil {
				latest := deadlineOf(lease)
				current.end, m = latest.end, newMessage(msgLost)
				if ended, recheck = nil, nil; latest.span > 0 {
					recheck = time.After(recheckTime)
				}
			}
			select {
			case updates <- *m.putDeadline(current):
			case <-done:
				return
			}
		}
	}()
	return updates
}

// renewed returns the deadline after a renewal, which may be earlier than d. Renewals
// that gain no time leave the span alone, or each would put off SIGTERM a little more.
func (d deadline) renewed(next deadline) deadline {
	if time.Duration(next.end-d.end).Abs() < minMargin {
		next.span = d.span
	}
	return next
}

// margin is the time that killing the job may take.
func (d deadline) margin() time.Duration {
	return min(max(d.span/6, minMargin), maxMargin)
}

// termAt is when to give up on a renewal and send SIGTERM.
func (d deadline) termAt(grace time.Duration) clock.Time {
	return min(d.end.Add(-min(grace, d.span/3)), d.killAt())
}

// killAt is the latest time for SIGKILL.
func (d deadline) killAt() clock.Time { return d.end.Add(-d.margin()) }

// lastResortAt is when the kernel takes over from a guardian that has not acted.
func (d deadline) lastResortAt() clock.Time { return d.end.Add(-d.margin() / 3) }
