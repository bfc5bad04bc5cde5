package redistest

import (
	"crypto/sha1"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Clock is what TIME tells the clients of a proxy, and their scripts.
type Clock struct {
	Offset     time.Duration // from the real time, in whole milliseconds
	Resolution time.Duration // it moves in steps of this length
}

// SetClock gives the proxy's clients another clock, from their next command on. The moments that a script gives
// to PEXPIREAT and PXAT are read by that clock too, but keys that already have an expiry keep the time they had left.
func (p *Proxy) SetClock(clock Clock) {
	p.update(func() {
		if p.clock == nil {
			p.clock = &scriptClock{scripts: map[string]string{}}
			p.rewrites = append(p.rewrites, p.clock.rewrite)
		}
		p.clock.Clock = clock
	})
}

// A scriptClock sends every script in full, behind a prelude that changes the time.
type scriptClock struct {
	Clock
	scripts map[string]string // by SHA-1
}

func (s *scriptClock) rewrite(c Command) Command {
	switch {
	case c.Is("time"):
		return Command{"EVAL", s.retime("return redis.call('TIME')"), "0"}
	case c.Is("script") && len(c) == 3 && c[1:].Is("load"):
		s.remember(c[2])
	case c.Is("eval", "eval_ro") && len(c) > 1:
		s.remember(c[1])
		c[1] = s.retime(c[1])
	case c.Is("evalsha", "evalsha_ro") && len(c) > 1:
		if script, known := s.scripts[c[1]]; known {
			return slices.Concat(Command{"EVAL" + c[0][len("EVALSHA"):], s.retime(script)}, c[2:])
		}
		c[1] = strings.Repeat("0", len(c[1])) // NOSCRIPT makes the client send the text
	}
	return c
}

func (s *scriptClock) remember(script string) {
	s.scripts[fmt.Sprintf("%x", sha1.Sum([]byte(script)))] = script
}

// retime puts the prelude on the script's first line of code, so that errors keep their line numbers.
func (s *scriptClock) retime(script string) string {
	code := 0
	if strings.HasPrefix(script, "#!") {
		code = strings.Index(script, "\n") + 1
	}
	filled := fmt.Sprintf(prelude, s.Offset.Milliseconds(), max(s.Resolution.Microseconds(), 1))
	return script[:code] + strings.ReplaceAll(filled, "\n", " ") + script[code:]
}

// prelude hides the global redis behind one whose calls go by the other clock.
const prelude = `
local redis = (function(real, offset_ms, step_us)
  local function retimed(call)
    return function(...)
      local words = {...}
      local name = string.upper(words[1])
      if name == 'TIME' then
        local time = call('TIME')
        local us = time[1] * 1e6 + time[2] + offset_ms * 1000
        us = us - math.fmod(us, step_us)
        return {string.format('%%d', math.floor(us / 1e6)), string.format('%%d', math.fmod(us, 1e6))}
      end
      for i = 3, #words do
        if name == 'PEXPIREAT' and i == 3 or name == 'SET' and i > 4 and string.upper(words[i - 1]) == 'PXAT' then
          words[i] = string.format('%%d', words[i] - offset_ms)
        end
      end
      return call(unpack(words))
    end
  end
  return setmetatable({call = retimed(real.call), pcall = retimed(real.pcall)}, {__index = real})
end)(redis, %d, %d);
`
