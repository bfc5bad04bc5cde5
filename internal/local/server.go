package local

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rlock-dev/rlock/internal/embedded"
)

const (
	serverFlag = "--serve-local"
	dirFD      = 3 // the locked directory, from start

	// idleLimit outlasts the time that holders get to reclaim their locks after a crash.
	idleLimit   = 5 * time.Second
	checkPeriod = 250 * time.Millisecond
	// removalTime lets an rm -r of the parent finish. A repair in the middle would make it fail.
	removalTime = 50 * time.Millisecond

	stateSuffix = "}:state" // of the key that has a lock's holders and its turn
)

// IsServer reports whether Dial started this process. If so, main must call Serve.
func IsServer() bool { return len(os.Args) == 3 && os.Args[1] == serverFlag }

// Serve runs the server until it has neither clients nor locks, and returns an exit code.
func Serve() int {
	if err := serve(home(os.Args[2])); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

type server struct {
	home     home
	parent   *os.File // bears the claim
	dir      *os.File // bears the flock, and is the working directory
	listener net.Listener
	arrivals chan net.Conn
	store    *embedded.Store
}

func serve(h home) error {
	closeInherited()
	unix.Umask(0o077)
	parent, err := os.Open(h.parent())
	if err != nil {
		return err
	}
	if alone, err := h.claim(parent); err != nil || !alone {
		return err
	}
	s := &server{home: h, parent: parent, dir: os.NewFile(dirFD, string(h)), arrivals: make(chan net.Conn)}
	if err := s.dir.Chdir(); err != nil {
		return err
	}
	if s.store, err = load(keysFile); err != nil {
		return fmt.Errorf("%s: %w", h.path(keysFile), err)
	}
	if err := s.createFiles(); err != nil {
		return err
	}
	// Dial waits for stderr to close. Stdin is /dev/null.
	if err := unix.Dup2(unix.Stdin, unix.Stderr); err != nil {
		return err
	}
	return s.run()
}

// closeInherited lets go of what the first caller happened to have open, such as a pipe
// whose reader awaits its end. Only such descriptors lack the close-on-exec flag.
func closeInherited() {
	highest := 1023 // FreeBSD lists only the first three
	listed, _ := os.ReadDir("/dev/fd")
	for _, entry := range listed {
		fd, _ := strconv.Atoi(entry.Name())
		highest = max(highest, fd)
	}
	for fd := dirFD + 1; fd <= highest; fd++ {
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err == nil && flags&unix.FD_CLOEXEC == 0 {
			unix.Close(fd)
		}
	}
}

// createFiles puts both files in the directory. The keys come first: they tell the next
// server that this one may have had clients.
func (s *server) createFiles() error {
	if err := save(s.store, keysFile, running); err != nil {
		return err
	}
	if s.listener != nil {
		s.listener.Close()
	}
	_ = os.Remove(socketFile) // if it stays, Listen says so
	listener, err := net.Listen("unix", socketFile)
	if err != nil {
		return err
	}
	s.listener = listener
	go s.accept(listener)
	return nil
}

func (s *server) accept(listener net.Listener) {
	for {
		switch conn, err := listener.Accept(); {
		case err == nil:
			s.arrivals <- conn
		case errors.Is(err, net.ErrClosed):
			return
		default: // out of descriptors, until someone leaves
			time.Sleep(checkPeriod)
		}
	}
}

func (s *server) run() error {
	departures := make(chan struct{}, 1024)
	idle, check := time.NewTimer(idleLimit), time.Tick(checkPeriod)
	for clients := 0; ; {
		select {
		case conn := <-s.arrivals:
			clients++
			idle.Stop()
			go func() {
				s.store.Serve(conn)
				departures <- struct{}{}
			}()
		case <-departures:
			if clients--; clients == 0 {
				idle.Reset(idleLimit)
			}
			if len(departures) == 0 { // one save does for a crowd
				_ = save(s.store, keysFile, running) // a full disk is no reason to drop those who remain
			}
		case <-check:
			if s.inPlace() {
				continue
			}
			time.Sleep(removalTime)
			if !isAt(s.parent, s.home.parent()) {
				return errors.New("the directory's parent is gone")
			}
			_ = s.repair() // the next check tries again
		case <-idle.C:
			if !s.keepsState() && save(s.store, keysFile, finished) == nil {
				return s.listener.Close()
			}
			idle.Reset(idleLimit)
		}
	}
}

// keepsState reports whether any lock has holders or a turn. Left in a file, they would be at a tmp cleaner's mercy.
func (s *server) keepsState() bool {
	return slices.ContainsFunc(s.store.Keys(), func(key string) bool { return strings.HasSuffix(key, stateSuffix) })
}

// inPlace reports whether callers can find the socket, and a successor the keys.
func (s *server) inPlace() bool {
	_, socketErr := os.Lstat(s.home.path(socketFile))
	_, keysErr := os.Lstat(s.home.path(keysFile))
	return socketErr == nil && keysErr == nil && isAt(s.dir, string(s.home))
}

// repair puts back what a tmp cleaner has removed.
func (s *server) repair() error {
	if !isAt(s.dir, string(s.home)) {
		dir, err := s.home.open()
		if err != nil {
			return err
		}
		if won, err := tryLock(dir); err != nil || !won {
			dir.Close()
			return err
		}
		s.dir.Close()
		s.dir = dir
		if err := dir.Chdir(); err != nil {
			return err
		}
	}
	return s.createFiles()
}

func isAt(file *os.File, path string) bool {
	opened, err1 := file.Stat()
	named, err2 := os.Stat(path)
	return err1 == nil && err2 == nil && os.SameFile(opened, named)
}
