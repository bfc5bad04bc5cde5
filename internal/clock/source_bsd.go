//go:build darwin || freebsd

package clock

import "golang.org/x/sys/unix"

const source = unix.CLOCK_MONOTONIC
