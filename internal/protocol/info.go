package protocol

import (
	"cmp"
	"net"
	"slices"
	"strings"
)

// An Eviction says which keys a full server drops.
type Eviction int

// The kinds of maxmemory policy.
const (
	EvictionUnknown Eviction = iota
	EvictsNothing
	EvictsVolatile // keys that have an expiry
	EvictsAll
)

// ServerInfo is what INFO says that matters to locks. It is zero where INFO is denied.
type ServerInfo struct {
	RunID    string
	Mode     string // such as "cluster"
	Role     string // "master" or "slave"
	Loading  bool
	Policy   string
	Eviction Eviction
	Replicas []string // the addresses of those that are online, sorted

	// These are only for people to read.
	Version, Valkey string // Valkey gives a Redis version too
	Primary         string // of a replica
	AppendOnly      bool

	// ActiveActive is set on a server that has peers which also take writes.
	ActiveActive bool
	// Intact is set by the embedded server, when it can tell that it has forgotten no holder.
	Intact bool
}

// ParseInfo reads the reply to INFO.
func ParseInfo(text string) (info ServerInfo) {
	var limit, primaryHost string
	for line := range strings.Lines(text) {
		switch name, value, _ := strings.Cut(strings.TrimSpace(line), ":"); name {
		case "run_id":
			info.RunID = value
		case "redis_mode", "server_mode":
			info.Mode = value
		case "role":
			info.Role = value
		case "redis_version":
			info.Version = value
		case "valkey_version":
			info.Valkey = value
		case "master_host":
			primaryHost = value
		case "master_port":
			info.Primary = net.JoinHostPort(primaryHost, value)
		case "aof_enabled":
			info.AppendOnly = value == "1"
		case "loading":
			info.Loading = value == "1"
		case "maxmemory":
			limit = value
		case "maxmemory_policy":
			info.Policy = value
		case "crdt_config_version": // Redis Enterprise
			info.ActiveActive = true
		case "rlock_intact":
			info.Intact = value == "1"
		default:
			if strings.TrimRight(name, "0123456789") == "slave" {
				info.addReplica(value)
			}
		}
	}
	slices.Sort(info.Replicas)
	info.ActiveActive = info.ActiveActive || info.Role == "active-replica" // KeyDB

	switch {
	case limit == "0" || info.Policy == "noeviction":
		info.Eviction = EvictsNothing
	case strings.HasPrefix(info.Policy, "volatile-"):
		info.Eviction = EvictsVolatile
	case info.Policy != "":
		info.Eviction = EvictsAll
	}
	return info
}

// addReplica reads "ip=…,port=…,state=online,…". Kvrocks gives no state, and lists only those that are online.
func (info *ServerInfo) addReplica(description string) {
	fields := map[string]string{}
	for field := range strings.SplitSeq(description, ",") {
		name, value, _ := strings.Cut(field, "=")
		fields[name] = value
	}
	if cmp.Or(fields["state"], "online") == "online" {
		info.Replicas = append(info.Replicas, net.JoinHostPort(fields["ip"], fields["port"]))
	}
}
