package job

import (
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// dropPipes swaps this process's inherited pipes and sockets for /dev/null, so
// that the far end notices when the job closes them. Files stay open: closing
// one would drop the fcntl locks on it.
func dropPipes(except ...int) {
	null, err := unix.Open(os.DevNull, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(null)
	for fd := range inheritedDescriptors {
		if !slices.Contains(except, fd) && isPipe(fd) {
			_ = unix.Dup2(null, fd)
		}
	}
}

// inheritedDescriptors yields those that stay open across exec, as none of Go's own do.
func inheritedDescriptors(yield func(fd int) bool) {
	entries, _ := os.ReadDir(descriptorDir)
	for _, entry := range entries {
		fd, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 && !yield(fd) {
			return
		}
	}
}

func isPipe(fd int) bool {
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil {
		return false
	}
	format := stat.Mode & unix.S_IFMT
	return format == unix.S_IFIFO || format == unix.S_IFSOCK
}
