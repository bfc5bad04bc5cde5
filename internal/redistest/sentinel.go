package redistest

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// MasterName is what the sentinels call the primary.
const MasterName = "main"

// SentinelConfig describes a group for StartSentinel.
type SentinelConfig struct {
	Replicas         int
	Password         string // of the primary and the replicas
	SentinelPassword string
}

// A Group is a primary and its replicas under three sentinels, which fail over
// after a second. Everyone who asks a sentinel reaches a node through its Proxy.
type Group struct {
	Nodes     Servers // the first starts as the primary
	Sentinels Servers

	t       T
	proxies map[*Server]*Proxy
}

// StartSentinel runs a group that is ready to fail over.
func StartSentinel(t T, c SentinelConfig) *Group {
	t.Helper()
	g := &Group{proxies: map[*Server]*Proxy{}}
	g.t = quoting{t, &g.Sentinels}
	g.Nodes = startMany(t, 1+c.Replicas, []string{"--requirepass", c.Password, "--masterauth", c.Password})
	for _, node := range g.Nodes {
		g.proxies[node] = NewProxy(t, node.Addr)
		node.Do("CONFIG", "SET", "replica-announce-port", portOf(g.Proxy(node).Addr))
		node.Do("CONFIG", "REWRITE")
	}
	primary := g.Proxy(g.Nodes[0]).Addr
	for _, replica := range g.Nodes[1:] {
		replica.Follow(primary)
	}
	g.Nodes[0].WaitReplicas(c.Replicas)

	config := fmt.Sprintf(`sentinel monitor %[1]s %[2]s %[3]s 2
sentinel down-after-milliseconds %[1]s 1000
sentinel failover-timeout %[1]s 3000
`, MasterName, loopback, portOf(primary))
	if c.Password != "" {
		config += fmt.Sprintf("sentinel auth-pass %s %q\n", MasterName, c.Password)
	}
	if c.SentinelPassword != "" {
		config += fmt.Sprintf("requirepass %q\n", c.SentinelPassword)
	}
	for range 3 {
		sentinel := startTCP(t, config, "--port", []string{"--sentinel"})
		sentinel.Password = c.SentinelPassword
		g.Sentinels = append(g.Sentinels, sentinel)
	}
	g.Sentinels.await(t, "the sentinels to meet the whole group", func(s *Server) bool {
		return s.sees("sentinels") == 2 && s.sees("replicas") == c.Replicas
	})
	return g
}

// quoting is a T that fails with the end of some servers' logs, since only those tell why a failover stalled.
type quoting struct {
	T
	servers *Servers
}

func (q quoting) Fatalf(format string, args ...any) {
	q.Helper()
	var logs strings.Builder
	for _, s := range *q.servers {
		log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
		fmt.Fprintf(&logs, "\nthe log of %s ends:\n%s", s.Addr, log[max(0, len(log)-16<<10):])
	}
	q.T.Fatalf(format+"%s", append(args, &logs)...)
}

// sees counts the "sentinels" or "replicas" that a sentinel is in touch with, and last saw in that role.
func (s *Server) sees(kind string) (n int) {
	client := redis.NewClient(s.Options())
	defer client.Close()
	members := redis.NewMapStringStringSliceCmd(context.Background(), "SENTINEL", kind, MasterName)
	_ = client.Process(context.Background(), members)
	for _, member := range members.Val() {
		if member["runid"] != "" && !strings.Contains(member["flags"], ",") && member["role-reported"] != "master" {
			n++
		}
	}
	return n
}

// URL returns the group's redis+sentinel URL, with its passwords.
func (g *Group) URL() string {
	var hosts []string
	for _, s := range g.Sentinels {
		hosts = append(hosts, s.Addr)
	}
	u := url.URL{Scheme: "redis+sentinel", User: userinfo(g.Nodes[0].Password), Host: strings.Join(hosts, ","), Path: MasterName}
	if password := g.Sentinels[0].Password; password != "" {
		u.RawQuery = url.Values{"sentinel_password": {password}}.Encode()
	}
	return u.String()
}

// WaitSettled waits until every node would grant locks.
func (g *Group) WaitSettled() { g.Nodes.WaitSettled() }

// Proxy returns the proxy whose address the sentinels give for node.
func (g *Group) Proxy(node *Server) *Proxy { return g.proxies[node] }

// Primary waits until the running sentinels agree on a primary, and returns it.
func (g *Group) Primary() *Server {
	g.t.Helper()
	return g.WaitFailover(nil)
}

// WaitFailover waits until the running sentinels agree on a primary other than old.
func (g *Group) WaitFailover(old *Server) (primary *Server) {
	g.t.Helper()
	Eventually(g.t, "the sentinels to agree on a primary", func() bool {
		var named Servers
		for _, s := range g.Sentinels.running() {
			named = append(named, g.namedBy(s))
		}
		primary = named[0]
		return len(slices.Compact(named)) == 1 && primary != nil && primary != old
	})
	return primary
}

func (g *Group) namedBy(sentinel *Server) *Server {
	addr, _ := sentinel.try("SENTINEL", "get-master-addr-by-name", MasterName).StringSlice()
	for node, proxy := range g.proxies {
		if slices.Contains(addr, portOf(proxy.Addr)) {
			return node
		}
	}
	return nil
}

// Isolate silences the links that replicas and sentinels make to node. Other
// clients still reach it.
func (g *Group) Isolate(node *Server) { g.Proxy(node).set(func(f *faults) { f.isolated = true }) }

// Heal undoes Isolate.
func (g *Group) Heal(node *Server) { g.Proxy(node).Heal() }

// BeginFailover has a sentinel replace a healthy primary. It returns the new one as soon as that is promoted.
func (g *Group) BeginFailover() (promoted *Server) {
	g.t.Helper()
	// A sentinel asks a node for its role every ten seconds. One that hears "master" twice
	// running takes the promoted replica for a stray primary, and undoes the failover.
	g.Sentinels.await(g.t, "the sentinels to see the replicas", func(s *Server) bool { return s.sees("replicas") == len(g.Nodes)-1 })
	old := g.Primary()
	Eventually(g.t, "a sentinel to begin a failover", func() bool { return g.Sentinels[0].try("SENTINEL", "FAILOVER", MasterName).Err() == nil })
	Eventually(g.t, "a replica to be promoted", func() bool {
		i := slices.IndexFunc(g.Nodes, func(s *Server) bool { return s != old && s.Info("role") == "master" })
		if i >= 0 {
			promoted = g.Nodes[i]
		}
		return i >= 0
	})
	return promoted
}

// Rejoin makes a replaced primary a replica, which the sentinels would take ten seconds to do. It returns
// once every node follows the primary, whichever that is by then: on a busy machine they may fail over again.
func (g *Group) Rejoin() {
	g.t.Helper()
	Eventually(g.t, "every node to follow the primary", func() bool {
		primary := g.Primary()
		for _, node := range g.Nodes {
			if node != primary && node.Info("role") == "master" && primary.Info("role") == "master" && !g.failingOver() {
				node.Do("REPLICAOF", loopback, portOf(g.Proxy(primary).Addr))
			}
		}
		return strings.Count(primary.text("INFO", "replication"), "state=online") == len(g.Nodes)-1
	})
}

func (g *Group) failingOver() bool {
	return slices.ContainsFunc(g.Sentinels.running(), func(s *Server) bool {
		return strings.Contains(fmt.Sprint(s.try("SENTINEL", "MASTER", MasterName).Val()), "failover_in_progress")
	})
}
