//go:build !(linux || darwin || freebsd)

package clock

import "time"

var start = time.Now()

// Now returns the present instant, on Go's own monotonic clock.
func Now() Time { return Time(time.Since(start)) }
