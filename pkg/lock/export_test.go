package lock

import "time"

// SetPassTime takes the clock out of tests of lines.
func (c *Client) SetPassTime(d time.Duration) { c.lines.passTime = d }

// Lines returns how many callers wait in the lines for each name.
func (c *Client) Lines() map[string]int {
	c.lines.mu.Lock()
	defer c.lines.mu.Unlock()
	waiting := map[string]int{}
	for key, line := range c.lines.byKey {
		waiting[key.name] += line.waiting.Len()
	}
	return waiting
}

// Sessions returns how many leases the client is looking after.
func (c *Client) Sessions() int { return len(c.sessions.all()) }
