package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"slices"

	"github.com/rlock-dev/rlock/internal/redistest"
)

// require checks that a peer is installed, and notes its version.
func (l *lab) require(program, versionArg, install string) {
	if _, err := exec.LookPath(program); err != nil {
		l.Fatalf("%s is not on PATH; install it with `%s`, or leave its rows out with -only", program, install)
	}
	out, err := l.command(program, versionArg).Output()
	l.must(err)
	version := fmt.Sprintf("%s %s", program, regexp.MustCompile(`\d+(\.\d+)+`).Find(out))
	if !slices.Contains(l.versions, version) {
		l.versions = append(l.versions, version)
	}
}

func (l *lab) freePorts(n int) (ports []int) {
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		l.must(err)
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports
}

// startDaemon runs a server until the end, and returns once probe succeeds.
func (l *lab) startDaemon(server, probe []string) {
	quiet := func(words []string) *exec.Cmd {
		cmd := l.command(words...)
		cmd.Stderr = nil
		return cmd
	}
	l.background(l, quiet(server))
	redistest.Eventually(l, fmt.Sprint(server), func() bool {
		l.must(l.ctx.Err())
		return quiet(probe).Run() == nil
	})
}

// startEtcd keeps etcd's data in memory, where Redis and consul have theirs.
func (l *lab) startEtcd() string {
	data, err := os.MkdirTemp("/dev/shm", "etcd")
	l.must(err)
	l.Cleanup(func() { _ = os.RemoveAll(data) })
	ports := l.freePorts(2)
	addr, peer := fmt.Sprint("127.0.0.1:", ports[0]), fmt.Sprint("http://127.0.0.1:", ports[1])
	l.startDaemon([]string{
		"etcd", "--data-dir", data, "--listen-client-urls", "http://" + addr, "--advertise-client-urls", "http://" + addr,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default=" + peer,
	}, []string{"etcdctl", "--endpoints", addr, "put", "ready", "yes"})
	return addr
}

func (l *lab) startConsul() string {
	ports := l.freePorts(3)
	addr := fmt.Sprint("127.0.0.1:", ports[0])
	config := fmt.Sprintf(`disable_update_check = true
		connect { enabled = false }
		ports { http = %d, server = %d, serf_lan = %d, serf_wan = -1, dns = -1, grpc = -1 }`, ports[0], ports[1], ports[2])
	l.startDaemon(
		[]string{"consul", "agent", "-dev", "-bind=127.0.0.1", "-client=127.0.0.1", "-node=bench", "-log-level=err", "-hcl", config},
		[]string{"consul", "lock", "-http-addr", addr, "ready", "true"})
	return addr
}
