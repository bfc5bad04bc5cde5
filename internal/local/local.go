// Package local is the server behind --local: an embedded Redis that one user's
// processes share on one machine. It starts on demand, listens on a unix socket in
// a private directory, and saves its keys there. It exits when it has neither clients
// nor the state of any lock, or when the directory's parent is gone.
package local

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"syscall"
	"time"
)

// Dial connects to the server that lives in dir, and starts it if need be.
// With dir "" it uses /tmp/rlock-UID, which no environment variable changes.
func Dial(ctx context.Context, dir string) (net.Conn, error) {
	h, err := newHome(dir)
	if err != nil {
		return nil, err
	}
	for pause := time.Millisecond; ; pause = min(2*pause, 20*time.Millisecond) {
		conn, err := attempt(ctx, h)
		if conn != nil || err != nil {
			return conn, err
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, fmt.Errorf("the local server in %s does not answer: %w", h, ctx.Err())
		}
	}
}

// attempt returns nothing at all while a server is on its way in or out.
func attempt(ctx context.Context, h home) (net.Conn, error) {
	dir, err := h.open()
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	if conn := greet(ctx, h); conn != nil {
		return conn, nil
	}
	if occupied, err := h.occupied(); err != nil || occupied {
		return nil, err
	}
	if won, err := tryLock(dir); err != nil || !won {
		return nil, err
	}
	complaint, err := start(ctx, h, dir)
	if err != nil {
		return nil, fmt.Errorf("cannot start the local server: %w", err)
	}
	conn := greet(ctx, h)
	if conn == nil && len(complaint) > 0 {
		return nil, fmt.Errorf("cannot start the local server: %s", bytes.TrimSpace(complaint))
	}
	return conn, nil
}

// greet returns a connection that the server has answered on, and so will stay for; or nil.
func greet(ctx context.Context, h home) net.Conn {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", h.path(socketFile))
	if err != nil {
		return nil
	}
	stop := context.AfterFunc(ctx, func() { conn.Close() })
	_, writeErr := io.WriteString(conn, "*1\r\n$4\r\nPING\r\n")
	_, readErr := io.ReadFull(conn, make([]byte, len("+PONG\r\n")))
	if !stop() || errors.Join(writeErr, readErr) != nil {
		conn.Close()
		return nil
	}
	return conn
}

// start runs this program again as the server, which inherits the lock on dir.
// It returns what the server printed before it was ready or gave up.
func start(ctx context.Context, h home, dir *os.File) ([]byte, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	output, input, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer output.Close()
	cmd := exec.Command(program, serverFlag, string(h))
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.ExtraFiles = "/", []string{}, input, []*os.File{dir}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	err = cmd.Start()
	input.Close()
	dir.Close() // or a server that dies would leave the lock with us, who may be frozen by then
	if err != nil {
		return nil, err
	}
	go func() { _ = cmd.Wait() }()
	defer context.AfterFunc(ctx, func() { output.Close() })()
	complaint, _ := io.ReadAll(output)
	return complaint, nil
}
