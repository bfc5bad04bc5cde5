//go:build linux || darwin || freebsd

package clock

import "golang.org/x/sys/unix"

// Now returns the present instant.
func Now() Time {
	var now unix.Timespec
	if err := unix.ClockGettime(source, &now); err != nil {
		panic("clock: " + err.Error())
	}
	return Time(now.Nano())
}
