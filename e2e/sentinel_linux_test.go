package e2e

import (
	"strings"
	"testing"

	"github.com/rlock-dev/rlock/internal/redistest"
)

func sentinelScene(t *testing.T) (*scene, *redistest.Group) {
	group := redistest.StartSentinel(t, redistest.SentinelConfig{Replicas: 1})
	group.WaitSettled()
	return sceneWith(t, "RLOCK_REDIS="+group.URL()), group
}

func TestPrimaryKilledDuringARun(t *testing.T) {
	t.Parallel()
	s, group := sentinelScene(t)
	s.hold(stubborn)
	s.queueRival()
	fence := s.expectHolder(s.holder).Fence
	old := group.Primary()
	old.Kill()
	group.WaitFailover(old)

	s.awaitRenewals(2)
	s.handOverAbove(fence)
}

func TestHolderCutOffWithTheOldPrimary(t *testing.T) {
	t.Parallel()
	s, group := sentinelScene(t)
	url := group.URL()
	var toSentinels []*redistest.Proxy
	for _, sentinel := range group.Sentinels {
		link := redistest.NewProxy(t, sentinel.Addr)
		url = strings.Replace(url, sentinel.Addr, link.Addr, 1)
		toSentinels = append(toSentinels, link)
	}
	s.hold(stubborn, "--ttl=8s", "--redis", url)
	s.queueRival()

	old := group.Primary()
	for _, link := range toSentinels {
		link.Silence(redistest.BothWays)
	}
	group.Isolate(old)
	group.WaitFailover(old)
	s.expectTakeover()
	s.expectStopped(exitLost)
}
