package redistest

import "strings"

// Servers is the members of a topology.
type Servers []*Server

// WaitSettled waits until every server that is running grants locks.
func (servers Servers) WaitSettled() {
	for _, s := range servers.running() {
		s.WaitSettled()
	}
}

func (servers Servers) running() (up Servers) {
	for _, s := range servers {
		if s.process != nil {
			up = append(up, s)
		}
	}
	return up
}

// await waits until done holds for all the running servers at once.
func (servers Servers) await(t T, what string, done func(*Server) bool) {
	t.Helper()
	Eventually(t, what, func() bool {
		for _, s := range servers.running() {
			if !done(s) {
				return false
			}
		}
		return true
	})
}

func startMany(t T, n int, args []string) (servers Servers) {
	t.Helper()
	for range n {
		servers = append(servers, Start(t, args...))
	}
	return servers
}

// Replicated is a primary and its replicas, with nothing to fail them over.
type Replicated struct {
	Primary  *Server
	Replicas Servers
}

// StartReplicated runs a primary and n replicas that are in sync with it.
func StartReplicated(t T, n int, args ...string) *Replicated {
	t.Helper()
	r := &Replicated{Start(t, args...), startMany(t, n, args)}
	for _, replica := range r.Replicas {
		replica.Follow(r.Primary.Addr)
	}
	r.Primary.WaitReplicas(n)
	return r
}

// WaitSettled waits until the primary and its replicas would grant locks.
func (r *Replicated) WaitSettled() { append(Servers{r.Primary}, r.Replicas...).WaitSettled() }

// Follow makes s a replica, also after a restart.
func (s *Server) Follow(addr string) {
	s.t.Helper()
	s.Do("CONFIG", "SET", "masterauth", s.Password)
	s.Do("REPLICAOF", loopback, portOf(addr))
	s.Do("CONFIG", "REWRITE")
	s.waitLinked()
}

func (s *Server) waitLinked() {
	s.t.Helper()
	Eventually(s.t, s.Addr+" to load its primary's data", func() bool { return s.Info("master_link_status") == "up" })
}

// WaitReplicas waits until exactly n replicas are online.
func (s *Server) WaitReplicas(n int) {
	s.t.Helper()
	Eventually(s.t, "the replicas of "+s.Addr, func() bool {
		return strings.Count(s.text(s.infoName, "replication"), "state=online") == n
	})
}
