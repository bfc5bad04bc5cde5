package redistest

import (
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// sleepExactly waits on a kernel timer, since on Linux Go's own can be a millisecond
// late. Sleeping in a system call would hold up other goroutines.
func sleepExactly(d time.Duration) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		panic(err)
	}
	timer := os.NewFile(uintptr(fd), "timer")
	defer timer.Close()
	if err := unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(d.Nanoseconds())}, nil); err != nil {
		panic(err)
	}
	_, _ = timer.Read(make([]byte, 8))
}
