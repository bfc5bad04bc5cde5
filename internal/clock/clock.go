// Package clock reads a monotonic clock that, unlike Go's own, keeps running
// while the machine sleeps. A lease runs out on Redis whether we are awake or not.
package clock

import "time"

// Time is an instant. On Unix it means the same to every process on the machine.
type Time int64

// Add returns the instant d after t.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Until returns the time left before t, which is negative once t has passed.
func Until(t Time) time.Duration { return time.Duration(t - Now()) }

// Since returns the time that has passed after t.
func Since(t Time) time.Duration { return -Until(t) }
