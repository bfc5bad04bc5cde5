package redistest

import (
	"crypto/x509"
	"fmt"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

const (
	shards = 3
	slots  = 16384
)

// A Cluster has three shards, which fail over after a second.
type Cluster struct {
	Nodes Servers // the first three start as the primaries

	t T
}

// StartCluster runs a cluster with that many replicas for each shard.
func StartCluster(t T, replicas int, args ...string) *Cluster {
	t.Helper()
	return formCluster(t, startMany(t, shards*(1+replicas), slices.Concat(clusterArgs, args)), shards)
}

// StartMappedNode runs a cluster of one node, which announces a port that refuses connections.
func StartMappedNode(t T) *Server {
	t.Helper()
	node := Start(t, slices.Concat(clusterArgs, []string{"--cluster-announce-port", fmt.Sprint(reservePort(t))})...)
	formCluster(t, Servers{node}, 1)
	return node
}

// StartTLSCluster runs a cluster whose nodes announce their IP address, while their certificate has only the name localhost.
func StartTLSCluster(t T) *Cluster {
	t.Helper()
	certs := newCerts(t, &x509.Certificate{DNSNames: []string{"localhost"}})
	certs.Config.ServerName = "localhost"
	var nodes Servers
	for range shards {
		nodes = append(nodes, startTLS(t, certs, slices.Concat(clusterArgs, []string{"--tls-cluster", "yes", "--tls-auth-clients", "no"})))
	}
	return formCluster(t, nodes, shards)
}

var clusterArgs = []string{
	"--cluster-enabled", "yes", "--cluster-node-timeout", "1000",
	"--cluster-replica-validity-factor", "0", "--cluster-allow-replica-migration", "no",
}

func formCluster(t T, nodes Servers, shards int) *Cluster {
	t.Helper()
	c, replicas := &Cluster{t: t, Nodes: nodes}, len(nodes)/shards-1
	for i, node := range c.Nodes[:shards] {
		add := []any{"CLUSTER", "ADDSLOTS"}
		for slot := i * slots / shards; slot < (i+1)*slots/shards; slot++ {
			add = append(add, slot)
		}
		node.Do(add...)
	}
	for i, node := range c.Nodes {
		node.Do("CLUSTER", "SET-CONFIG-EPOCH", i+1)
		for _, earlier := range c.Nodes[:i] {
			node.Do("CLUSTER", "MEET", loopback, portOf(earlier.Addr))
		}
	}
	c.waitRoles("master", len(c.Nodes))
	for i, replica := range c.Nodes[shards:] {
		replica.Do("CONFIG", "SET", "masterauth", replica.Password)
		replica.Do("CLUSTER", "REPLICATE", c.Nodes[i%shards].clusterID())
	}
	for i, replica := range c.Nodes[shards:] {
		replica.waitLinked()
		c.Nodes[i%shards].WaitReplicas(replicas)
	}
	c.waitRoles("slave", shards*replicas)
	c.waitUp()
	return c
}

func (c *Cluster) waitRoles(role string, n int) {
	c.t.Helper()
	c.Nodes.await(c.t, fmt.Sprintf("every node to see %d with the role %s", n, role), func(s *Server) bool {
		return strings.Count(s.text("CLUSTER", "NODES"), role+" ") == n
	})
}

func (c *Cluster) waitUp() {
	c.t.Helper()
	c.Nodes.await(c.t, "the cluster to be up", func(s *Server) bool {
		return strings.Contains(s.text("CLUSTER", "INFO"), "cluster_state:ok")
	})
}

func (s *Server) clusterID() string { return s.text("CLUSTER", "MYID") }

// MapPorts has each node announce a port that refuses connections, as if it stood behind a port mapping.
// The nodes still reach each other. Owner no longer works.
func (c *Cluster) MapPorts() {
	c.t.Helper()
	for _, node := range c.Nodes {
		port := reservePort(c.t)
		node.Do("CONFIG", "SET", "cluster-announce-port", port)
		c.Nodes.await(c.t, "every node to hear of the port", func(s *Server) bool {
			return s == node || strings.Contains(s.text("CLUSTER", "NODES"), fmt.Sprintf(":%d@", port)) // Redis 6.2 tells only the others
		})
	}
}

// Replica returns the first replica of the shard that started with this primary.
func (c *Cluster) Replica(primary *Server) *Server {
	return c.Nodes[shards+slices.Index(c.Nodes, primary)]
}

// URL returns the URL of one running node.
func (c *Cluster) URL() string { return c.Nodes.running()[0].URL() }

// WaitSettled waits until every node would grant locks.
func (c *Cluster) WaitSettled() { c.Nodes.WaitSettled() }

// Client returns a new client, which is closed when the test ends.
func (c *Cluster) Client() *redis.ClusterClient {
	node := c.Nodes[0].Options()
	options := &redis.ClusterOptions{
		Password:                 node.Password,
		Protocol:                 node.Protocol,
		ContextTimeoutEnabled:    node.ContextTimeoutEnabled,
		DialerRetries:            node.DialerRetries,
		DisableIdentity:          node.DisableIdentity,
		MaintNotificationsConfig: node.MaintNotificationsConfig,
	}
	for _, s := range c.Nodes {
		options.Addrs = append(options.Addrs, s.Addr)
	}
	client := redis.NewClusterClient(options)
	c.t.Cleanup(func() { client.Close() })
	return client
}

// Owner waits until the running nodes agree that one of them serves key, and returns it.
func (c *Cluster) Owner(key string) (owner *Server) {
	c.t.Helper()
	Eventually(c.t, "an owner for "+key, func() bool {
		nodes := c.Nodes.running()
		var named []string
		for _, s := range nodes {
			named = append(named, s.route(key))
		}
		i := slices.IndexFunc(nodes, func(s *Server) bool { return s.Addr == named[0] })
		if i >= 0 && len(slices.Compact(named)) == 1 {
			owner = nodes[i]
		}
		return owner != nil
	})
	return owner
}

// route returns the address to which s sends those who ask for key, or "".
func (s *Server) route(key string) string {
	err := s.try("EXISTS", key).Err()
	if _, leaving := redis.IsAskError(err); err == nil || leaving {
		return s.Addr
	}
	addr, _ := redis.IsMovedError(err)
	return addr
}

// Failover kills the primary that serves key, and returns the replica that takes over.
func (c *Cluster) Failover(key string) *Server {
	c.t.Helper()
	c.Owner(key).Kill()
	return c.Owner(key)
}

// A Migration is a slot on its way to another shard.
type Migration struct {
	From, To *Server

	cluster *Cluster
	key     string
	slot    int
}

// BeginMigration marks key's slot as moving, and moves no key yet.
func (c *Cluster) BeginMigration(key string) *Migration {
	c.t.Helper()
	m := &Migration{From: c.Owner(key), cluster: c, key: key}
	m.slot, _ = m.From.Do("CLUSTER", "KEYSLOT", key).Int()
	for _, s := range c.Nodes.running() {
		if s != m.From && s.Info("role") == "master" {
			m.To = s
		}
	}
	m.To.Do("CLUSTER", "SETSLOT", m.slot, "IMPORTING", m.From.clusterID())
	m.From.Do("CLUSTER", "SETSLOT", m.slot, "MIGRATING", m.To.clusterID())
	return m
}

// Keys returns the keys that have yet to move.
func (m *Migration) Keys() []string {
	keys, _ := m.From.Do("CLUSTER", "GETKEYSINSLOT", m.slot, 1<<20).StringSlice()
	return keys
}

// Move moves the given keys in one step.
func (m *Migration) Move(keys ...string) {
	m.cluster.t.Helper()
	migrate := []any{"MIGRATE", loopback, portOf(m.To.Addr), "", 0, patience.Milliseconds()}
	if m.To.Password != "" {
		migrate = append(migrate, "AUTH", m.To.Password)
	}
	migrate = append(migrate, "KEYS")
	for _, key := range keys {
		migrate = append(migrate, key)
	}
	m.From.Do(migrate...)
}

// Finish moves the remaining keys and hands the slot over.
func (m *Migration) Finish() {
	m.cluster.t.Helper()
	for keys := m.Keys(); len(keys) > 0; keys = m.Keys() {
		m.Move(keys...)
	}
	for _, s := range []*Server{m.To, m.From} {
		s.Do("CLUSTER", "SETSLOT", m.slot, "NODE", m.To.clusterID())
	}
	m.cluster.Owner(m.key)
}
