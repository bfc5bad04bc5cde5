package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rlock-dev/rlock/internal/duration"
	"github.com/rlock-dev/rlock/internal/fault"
	"github.com/rlock-dev/rlock/internal/protocol"
	"github.com/rlock-dev/rlock/internal/transport"
	"github.com/rlock-dev/rlock/pkg/lock"
)

const (
	slowRoundTrip = 100 * time.Millisecond
	maxClockSkew  = time.Second
)

func (c *checker) checkConnection(ctx context.Context) error {
	best := c.Config.Timeout
	for range 3 {
		sent := time.Now()
		if err := c.rdb.Time(ctx).Err(); !answered(err) { // the published users have no PING
			return err
		}
		best = min(best, time.Since(sent))
	}
	detail := "a round trip takes " + duration.Format(best)
	if best > slowRoundTrip {
		c.find("connection", Warn, detail, "use a nearer server, or keep --ttl at ten seconds or more")
	} else {
		c.find("connection", OK, detail)
	}
	return nil
}

func (c *checker) checkServer(ctx context.Context) error {
	text, err := c.rdb.Info(ctx).Result()
	if !answered(err) {
		return err
	}
	c.info = protocol.ParseInfo(text)
	c.inCluster = c.inCluster || c.info.Mode == "cluster"
	switch {
	case err != nil:
		c.find("server", Warn, "INFO is denied, so rlock cannot see replicas or the eviction policy; it still notices a restart",
			"allow the user +info, or run rlock doctor once as a user who has it",
			"without it, pass --replicas N if there are any, and make sure that the policy is not an allkeys-* one")
	case c.isLocal():
		c.find("server", OK, "embedded; its locks exclude only this user's processes on this machine")
	default:
		c.checkVersion()
		if c.checkRole(); !c.cannotLock {
			c.checkEviction()
			c.checkPersistence()
			c.checkReplicas(ctx)
		}
	}
	return nil
}

func (c *checker) isLocal() bool { return c.info.Mode == "local" }

func (c *checker) checkVersion() {
	detail := "Redis " + c.info.Version
	if c.info.Valkey != "" {
		detail = "Valkey " + c.info.Valkey
	}
	var major, minor int
	switch _, err := fmt.Sscanf(c.info.Version, "%d.%d", &major, &minor); {
	case err != nil:
		c.find("version", Warn, "the server does not say", "make sure that it is Redis 6.2 or later, or Valkey")
	case slices.Compare([]int{major, minor}, []int{6, 2}) < 0:
		c.find("version", Fail, detail, "upgrade to Redis 6.2 or later, or to Valkey")
	default:
		c.find("version", OK, detail)
	}
}

func (c *checker) checkRole() {
	refuse := func(detail string, advice ...string) {
		c.cannotLock = true
		c.find("role", Fail, detail, advice...)
	}
	switch {
	case c.info.Mode == "sentinel":
		refuse("a sentinel, which holds no keys", "name it as redis+sentinel://HOST1,HOST2/MASTER")
	case c.info.ActiveActive:
		refuse(fault.ErrActiveActive.Error(), c.Remedies(fault.ErrActiveActive)...)
	case c.info.Role == "slave" && c.inCluster:
		c.find("role", OK, "a replica in a Cluster, which sends locks on to its primary")
	case c.info.Role == "slave":
		refuse("a replica", "point --redis at its primary, "+c.info.Primary)
	case c.inCluster:
		c.find("role", OK, "a primary of a Cluster")
	case c.Config.Witness != nil:
		c.find("role", OK, "the primary of a Sentinel group")
	default:
		c.find("role", OK, "a primary")
	}
}

func (c *checker) checkEviction() {
	policy := "maxmemory-policy " + c.info.Policy
	switch c.info.Eviction {
	case protocol.EvictionUnknown:
		c.find("eviction", Warn, "the server does not give its policy", "make sure that it is noeviction or a volatile-* one")
	case protocol.EvictsNothing:
		c.find("eviction", OK, "keys are never evicted")
	case protocol.EvictsVolatile:
		c.find("eviction", OK, policy+" can drop history, but no lock or turn")
	case protocol.EvictsAll:
		advice := c.Remedies(lock.ErrEviction)
		if c.Config.AllowEviction {
			advice = append(advice[:1], "until then --allow-eviction takes locks all the same")
		}
		c.find("eviction", Fail, policy+" can evict a lock while it is held", advice...)
	}
}

func (c *checker) checkPersistence() {
	if c.info.AppendOnly {
		c.find("persistence", OK, "the append-only file is on")
		return
	}
	c.find("persistence", Warn, "a restart may forget turns, history and locks from acquire that have no step or keeper; a live run reclaims its lock",
		"if that matters, turn on appendonly in redis.conf or the provider's console")
}

func (c *checker) checkReplicas(ctx context.Context) {
	switch wanted, online := c.Config.Replicas, len(c.info.Replicas); {
	case c.info.Role == "slave":
	case wanted > online:
		c.cannotLock = true
		c.find("replicas", Fail, fmt.Sprintf("%d online, but %d must confirm each lock", online, wanted), "bring them back, or lower --replicas")
	case wanted == lock.NoReplicas && online > 0:
		c.find("replicas", Warn, fmt.Sprintf("%d online, but none is asked to confirm, so a failover may lose a lock", online), "drop --replicas 0")
	case wanted > 0 && wanted < online:
		c.find("replicas", Warn, fmt.Sprintf("%d online and %d must confirm, so a failover may pick one that lacks a lock", online, wanted),
			"drop --replicas, and all that are online confirm")
	case online > 0:
		c.find("replicas", OK, fmt.Sprintf("%d online, and all must confirm each lock", online))
		if wanted == 0 && c.Config.Witness == nil {
			c.checkReplicaAddresses(ctx)
		}
	default:
		c.find("replicas", OK, "none online")
	}
}

// checkReplicaAddresses asks each replica as a holder would, when that replica has gone missing.
func (c *checker) checkReplicaAddresses(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, c.Config.Timeout/2)
	defer cancel()
	failures := inParallel(c.info.Replicas, func(addr string) string {
		rdb := transport.ClientFor(c.rdb, addr)
		defer rdb.Close()
		text, err := rdb.Info(ctx).Result()
		if err != nil {
			return addr + " (" + fault.WithoutEcho(unavailable(err)) + ")"
		} else if info := protocol.ParseInfo(text); info.Role != "slave" {
			return addr + " (what answers there is a " + cmp.Or(info.Mode, "different") + " server, and no replica)"
		}
		return ""
	})
	if failures = slices.DeleteFunc(failures, func(f string) bool { return f == "" }); len(failures) > 0 {
		c.find("replicas", Warn, "cannot ask "+strings.Join(failures, ", ")+" from here",
			fmt.Sprintf("if it goes missing, rlock cannot rule out its promotion: new locks wait %s, and jobs stop unless another replica confirms", duration.Format(transport.HoldOff)),
			"have it announce an address that this user can reach (replica-announce-ip and -port), or use a Sentinel URL")
	}
}

func (c *checker) checkClock(ctx context.Context) error {
	sent := time.Now()
	theirs, err := c.rdb.Time(ctx).Result()
	if !answered(err) {
		return err
	}
	margin := time.Since(sent) / 2
	switch offset := theirs.Sub(sent.Add(margin)).Abs(); {
	case theirs.IsZero(): // denied, which checkRights reports
	case offset-margin > maxClockSkew:
		c.find("clock", Warn, duration.Format(offset)+" off this machine's",
			"run NTP on both: locks do not depend on it, but --compat does, and beyond five minutes --schedule and --once-per are refused")
	default:
		c.find("clock", OK, "within "+duration.Format(offset+margin)+" of this machine's")
	}
	return nil
}
