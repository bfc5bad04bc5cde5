package e2e

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func TestOverlappingSetsOfLocksAllFinish(t *testing.T) {
	t.Parallel()
	for _, backend := range []string{"standalone", "cluster", "quorum"} {
		parallel(t, backend, func(t *testing.T) {
			s := backends[backend](t)
			random, names := rand.New(rand.NewPCG(1, 2)), strings.Fields("a b c d e")
			var callers []*process
			for range 20 {
				random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
				set := strings.Join(names[:2+random.IntN(3)], " ")
				// mkdir fails if another job is inside one of these locks.
				callers = append(callers, s.script(fmt.Sprintf(`exec rlock run %s --wait forever -- sh -c 'mkdir %[1]s && sleep 0.02 && rmdir %[1]s'`, set)))
			}
			for _, p := range callers {
				s.expectExit(p, 0)
			}
		})
	}
}

func TestQuorumRefusesWhatItCannotDoSoundly(t *testing.T) {
	t.Parallel()
	s := backends["quorum"](t)
	for _, flags := range []string{"--priority 1", "--supersede", "--limit 2", "--slots eu,us", "--schedule @daily", "--once-per 1d", "--once v1"} {
		p := s.script("rlock run job other --wait 1m " + flags + " -- echo ran")
		s.expectExit(p, 64)
		s.expectSaid(p, "use a single primary")
	}
	s.expectTurns()
	s.expectExit(s.script(`rlock acquire job --ttl 1h --token-file t -q; rlock run job --token-file t -- echo step; mv t moved
		rlock release job --token-file t || echo $?; rlock release job --token-file moved; rlock run job -- echo next`), 0)
	s.expectTurns("step", "64", "next")
}
