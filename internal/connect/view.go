package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// A view is what one sentinel believes.
type view struct {
	id      string // the sentinel's own
	primary string // its address
	epoch   int    // grows with each failover
	runID   string // the primary's; missing or old for up to 10s after a failover or restart
	steady  bool   // the primary is up and no failover is under way
	spare   bool   // there may be a replica to promote
	size    int    // how many sentinels the group has
	peers   []member
}

// A member is a sentinel's description of a primary, a replica or another sentinel.
type member map[string]string

func (m member) addr() string { return net.JoinHostPort(m["ip"], m["port"]) }

func (m member) is(flag string) bool { return slices.Contains(strings.Split(m["flags"], ","), flag) }

func (m member) number(field string) int {
	n, _ := strconv.Atoi(m[field])
	return n
}

func (m member) promotable() bool {
	if m.is("s_down") || m["slave-priority"] == "0" {
		return false
	}
	if m["runid"] == "" { // just listed, as all are after a failover: give it a second to answer
		return m.number("last-ok-ping-reply") < 1000
	}
	return !m.is("disconnected")
}

// fetchView takes one round trip.
func fetchView(ctx context.Context, sentinel *redis.Client, master string) (view, error) {
	// The address is asked for last, so that it is no older than the epoch.
	var (
		id       = redis.NewStringCmd(ctx, "sentinel", "myid")
		peers    = redis.NewMapStringStringSliceCmd(ctx, "sentinel", "sentinels", master)
		replicas = redis.NewMapStringStringSliceCmd(ctx, "sentinel", "replicas", master)
		state    = redis.NewMapStringStringCmd(ctx, "sentinel", "master", master)
		addr     = redis.NewStringSliceCmd(ctx, "sentinel", "get-master-addr-by-name", master)
	)
	pipe := sentinel.Pipeline()
	_ = pipe.BatchProcess(ctx, id, peers, replicas, state, addr) // only queues them
	_, incomplete := pipe.Exec(ctx)
	if err := addr.Err(); err != nil && !errors.Is(err, redis.Nil) {
		return view{}, err
	}
	if len(addr.Val()) != 2 {
		return view{}, fmt.Errorf("it knows no primary named %q", master)
	}

	primary := member(state.Val())
	v := view{
		id:      cmp.Or(id.Val(), sentinel.Options().Addr),
		primary: net.JoinHostPort(addr.Val()[0], addr.Val()[1]),
		epoch:   primary.number("config-epoch"),
		runID:   primary["runid"],
		size:    max(primary.number("num-other-sentinels")+1, primary.number("quorum")),
		spare:   incomplete != nil,
	}
	v.steady = primary["flags"] == "master" && primary["role-reported"] == "master" && primary.addr() == v.primary
	for _, replica := range replicas.Val() {
		v.spare = v.spare || member(replica).promotable()
	}
	for _, peer := range peers.Val() {
		v.peers = append(v.peers, peer)
	}
	return v, nil
}

// beats reports whether v is more to be believed than other.
func (v view) beats(other view) bool {
	return v.epoch > other.epoch || v.epoch == other.epoch && v.steady && !other.steady
}
