package local

import (
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	socketFile = "socket"
	keysFile   = "keys"
)

// A home is the absolute path of a server's directory.
//
// Two kernel locks keep it to one server, and neither is on a file that a tmp cleaner
// could remove. The flock on the directory decides who starts the server. The claim,
// on its parent, still marks the server when the directory itself has been replaced.
type home string

func newHome(dir string) (home, error) {
	if dir == "" {
		dir = fmt.Sprintf("/tmp/rlock-%d", os.Geteuid())
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	h := home(dir)
	if len(h.path(socketFile)) >= len(unix.RawSockaddrUnix{}.Path) {
		return "", fmt.Errorf("the path %s is too long for a socket", h.path(socketFile))
	}
	return h, nil
}

func (h home) path(file string) string { return filepath.Join(string(h), file) }

// open makes the directory if it is missing, and refuses one that others could use.
func (h home) open() (*os.File, error) {
	if err := os.Mkdir(string(h), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	info, err := os.Lstat(string(h))
	switch {
	case err != nil:
		return nil, err
	case info.Mode()&fs.ModeSymlink != 0:
		return nil, fmt.Errorf("%s is a symbolic link, not a directory", h)
	case !info.IsDir():
		return nil, fmt.Errorf("%s is not a directory", h)
	case int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid():
		return nil, fmt.Errorf("%s belongs to another user", h)
	case info.Mode().Perm() != 0o700:
		return nil, fmt.Errorf("%s has mode %04o, and must have 0700", h, info.Mode().Perm())
	}
	return os.OpenFile(string(h), os.O_RDONLY|unix.O_NOFOLLOW, 0)
}

func tryLock(dir *os.File) (won bool, err error) {
	err = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return false, nil
	}
	return err == nil, os.NewSyscallError("flock", err)
}

func (h home) parent() string { return filepath.Dir(string(h)) }

// claimLock describes a lock on the one byte of the parent that stands for this name.
func (h home) claimLock(kind int16) *unix.Flock_t {
	return &unix.Flock_t{Type: kind, Start: int64(crc32.ChecksumIEEE([]byte(filepath.Base(string(h))))), Len: 1}
}

// claim marks the home as this process's until it closes parent. A directory takes
// only shared locks, so each claimant locks first and then looks for others.
func (h home) claim(parent *os.File) (alone bool, err error) {
	if err := unix.FcntlFlock(parent.Fd(), unix.F_SETLK, h.claimLock(unix.F_RDLCK)); err != nil {
		return false, os.NewSyscallError("fcntl", err)
	}
	taken, err := h.claimedByOther(parent)
	return !taken, err
}

func (h home) claimedByOther(parent *os.File) (bool, error) {
	lock := h.claimLock(unix.F_WRLCK)
	err := unix.FcntlFlock(parent.Fd(), unix.F_GETLK, lock)
	return lock.Type != unix.F_UNLCK, os.NewSyscallError("fcntl", err)
}

// occupied tells a client whether a server is alive, reachable or not.
func (h home) occupied() (bool, error) {
	parent, err := os.Open(h.parent())
	if err != nil {
		return false, err
	}
	defer parent.Close()
	return h.claimedByOther(parent)
}
