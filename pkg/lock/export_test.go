package lock

import "time"

// WaitInLineForever takes the timer out of tests of lines.
func (c *Client) WaitInLineForever() { c.servers[0].lines.patience = 24 * time.Hour }

// Lines returns how many requests are held back in each line.
func (c *Client) Lines() map[string]int {
	lines := c.servers[0].lines
	lines.mu.Lock()
	defer lines.mu.Unlock()
	held := map[string]int{}
	for key, line := range lines.byKey {
		held[key] = line.behind.Len()
	}
	return held
}
