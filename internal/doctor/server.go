package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rlock-dev/rlock/internal/duration"
	"github.com/rlock-dev/rlock/pkg/lock"
)

const (
	slowRoundTrip = 100 * time.Millisecond
	maxClockSkew  = time.Second
)

func (e *exam) checkConnection(ctx context.Context) error {
	best := e.config.Timeout
	for range 3 {
		sent := time.Now()
		if err := e.rdb.Ping(ctx).Err(); !answered(err) {
			return err
		}
		best = min(best, time.Since(sent))
	}
	detail := "a round trip takes " + duration.Format(best)
	if best > slowRoundTrip {
		e.find("connection", Warn, detail, "use a nearer server, or keep --ttl at ten seconds or more")
	} else {
		e.find("connection", OK, detail)
	}
	return nil
}

func (e *exam) checkServer(ctx context.Context) error {
	text, err := e.rdb.Info(ctx).Result()
	if !answered(err) {
		return err
	}
	e.info = map[string]string{}
	for line := range strings.Lines(text) {
		if field, value, ok := strings.Cut(strings.TrimSpace(line), ":"); ok {
			e.info[field] = value
		}
	}
	switch {
	case len(e.info) == 0:
		e.find("server", Warn, "INFO is denied, so version, role, eviction policy, persistence and replicas are unknown",
			"allow INFO, or run rlock doctor once as a user who has it")
	case e.isLocal():
		e.find("server", OK, "embedded; its locks exclude only this user's processes on this machine")
	default:
		e.checkVersion()
		e.checkRole()
		e.checkEviction()
		e.checkPersistence()
		if e.info["role"] == "master" {
			e.checkReplicas(ctx)
		}
	}
	return nil
}

func (e *exam) isLocal() bool { return e.info["redis_mode"] == "local" }

func (e *exam) checkVersion() {
	detail := "Redis " + e.info["redis_version"]
	if valkey := e.info["valkey_version"]; valkey != "" {
		detail = "Valkey " + valkey
	}
	var major, minor int
	switch _, err := fmt.Sscanf(e.info["redis_version"], "%d.%d", &major, &minor); {
	case err != nil:
		e.find("version", Warn, "the server does not say", "make sure that it is Redis 6.2 or later, or Valkey")
	case slices.Compare([]int{major, minor}, []int{6, 2}) < 0:
		e.find("version", Fail, detail, "upgrade to Redis 6.2 or later, or to Valkey")
	default:
		e.find("version", OK, detail)
	}
}

func (e *exam) checkRole() {
	switch {
	case cmp.Or(e.info["redis_mode"], e.info["server_mode"]) == "sentinel":
		e.find("role", Fail, "a sentinel, which holds no keys", "name it as redis+sentinel://HOST1,HOST2/MASTER")
	case e.info["role"] != "master":
		e.find("role", Fail, "a replica", "point --redis at its primary, "+e.info["master_host"]+":"+e.info["master_port"])
	case e.inCluster:
		e.find("role", OK, "a primary of a Cluster")
	case e.witness != nil:
		e.find("role", OK, "the primary of a Sentinel group")
	default:
		e.find("role", OK, "a primary")
	}
}

func (e *exam) checkEviction() {
	switch policy := e.info["maxmemory_policy"]; {
	case policy == "":
		e.find("eviction", Warn, "the server does not give its policy", "make sure that it never evicts keys")
	case policy == "noeviction":
		e.find("eviction", OK, "keys are never evicted")
	case e.info["maxmemory"] == "0":
		e.find("eviction", OK, "maxmemory is not set, so "+policy+" never applies")
	default:
		otherwise := "or pass --allow-eviction, and accept that two jobs may overlap when its memory is full"
		if e.config.AllowEviction {
			otherwise = "until then --allow-eviction takes locks all the same"
		}
		e.find("eviction", Fail, "maxmemory-policy "+policy+" can evict a lock while it is held",
			"make the server safe with: CONFIG SET maxmemory-policy noeviction", otherwise)
	}
}

func (e *exam) checkPersistence() {
	if e.info["aof_enabled"] == "1" {
		e.find("persistence", OK, "the append-only file is on")
		return
	}
	e.find("persistence", Warn, "a restart may forget locks from acquire, --once-per periods and history; a live run reclaims its lock",
		"if that matters, set appendonly yes")
}

func (e *exam) replicasOnline() (online int) {
	for _, value := range e.info {
		if strings.Contains(value, "state=online") {
			online++
		}
	}
	return online
}

func (e *exam) checkReplicas(ctx context.Context) {
	switch wanted, online := e.config.Replicas, e.replicasOnline(); {
	case wanted > online:
		e.find("replicas", Fail, fmt.Sprintf("%d online, but %d must confirm each lock", online, wanted), "bring them back, or lower --replicas")
	case wanted == lock.NoReplicas && online > 0:
		e.find("replicas", Warn, fmt.Sprintf("%d online, but none is asked to confirm, so a failover may lose a lock", online), "drop --replicas 0")
	case online > max(wanted, 1) && (wanted > 0 || e.witness == nil):
		e.find("replicas", Warn, fmt.Sprintf("%d online and %d must confirm, so a failover may pick one that lacks a lock", online, max(wanted, 1)),
			fmt.Sprintf("pass --replicas %d, if locks may stop whenever a replica does", online))
	case online > 0:
		e.find("replicas", OK, fmt.Sprintf("%d online, and each lock waits for confirmation", online))
	case wanted == 0 && e.witness != nil && !e.witness(ctx, e.info["run_id"], false):
		e.find("replicas", Fail, "none online, and the sentinels do not vouch for this primary", "bring a replica, or most of the sentinels, back")
	default:
		e.find("replicas", OK, "none, so no failover can lose a lock")
	}
}

func (e *exam) checkClock(ctx context.Context) error {
	sent := time.Now()
	theirs, err := e.rdb.Time(ctx).Result()
	if !answered(err) {
		return err
	}
	margin := time.Since(sent) / 2
	switch offset := theirs.Sub(sent.Add(margin)).Abs(); {
	case theirs.IsZero(): // denied, which checkRights reports
	case offset-margin > maxClockSkew:
		e.find("clock", Warn, duration.Format(offset)+" off this machine's",
			"run NTP on both: locks do not depend on it, but the ages shown and --compat do")
	default:
		e.find("clock", OK, "within "+duration.Format(offset+margin)+" of this machine's")
	}
	return nil
}
