package job

import (
	"bufio"
	"encoding/binary"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/rlock-dev/rlock/internal/clock"
)

// A link is one end of the socket between wrapper and guardian, or between a keeper
// and its starter. Both run the same binary, so the format needs no version.
type link struct {
	socket *os.File
	inbox  chan message // closed when the other process is dead
}

func newLink(fd int) link {
	l := link{socket: os.NewFile(uintptr(fd), "guardian"), inbox: make(chan message, 8)}
	go l.receive()
	return l
}

// send drops the error: it can only mean that the other process is dead, which
// inbox reports.
func (l link) send(m *message) {
	frame := binary.AppendUvarint([]byte{byte(m.kind)}, uint64(len(m.body)))
	_, _ = l.socket.Write(append(frame, m.body...))
}

func (l link) receive() {
	defer close(l.inbox)
	r := bufio.NewReader(l.socket)
	for {
		k, err := r.ReadByte()
		if err != nil {
			return
		}
		size, err := binary.ReadUvarint(r)
		if err != nil {
			return
		}
		m := message{kind: kind(k), body: make([]byte, size)}
		if _, err := io.ReadFull(r, m.body); err != nil {
			return
		}
		l.inbox <- m
	}
}

type kind byte

const (
	// From the wrapper.
	msgCleanup kind = iota // what SetCleanup was given
	msgStart               // plan, deadline
	msgRenewed             // deadline
	msgLost                // deadline
	msgSignal              // the signal; whether the caller's whole group got it

	// From the starter of a keeper.
	msgKeep // the target, the starter, the payload

	// From the guardian. A keeper sends msgStarted, with no pid, or msgFault.
	msgStarting   // COMMAND is about to start; sent only if it has a stop hook
	msgHook       // stopHook
	msgStarted    // COMMAND's pid
	msgNotice     // text
	msgResult     // Result
	msgExecFailed // errno
	msgFault      // text
	msgNotNeeded  // from a keeper: ErrAlreadyKept
)

// A message is a list of fields, which are read in the order they were put.
type message struct {
	kind kind
	body []byte
}

func newMessage(k kind) *message { return &message{kind: k} }

func (m *message) putInt(n int64) *message {
	m.body = binary.AppendVarint(m.body, n)
	return m
}

func (m *message) int() int64 {
	n, size := binary.Varint(m.body)
	m.body = m.body[size:]
	return n
}

func (m *message) putBool(b bool) *message {
	if b {
		return m.putInt(1)
	}
	return m.putInt(0)
}

func (m *message) bool() bool { return m.int() != 0 }

func (m *message) putText(s string) *message {
	m.putInt(int64(len(s)))
	m.body = append(m.body, s...)
	return m
}

func (m *message) text() string {
	size := m.int()
	s := string(m.body[:size])
	m.body = m.body[size:]
	return s
}

func (m *message) putTexts(list []string) *message {
	m.putInt(int64(len(list)))
	for _, s := range list {
		m.putText(s)
	}
	return m
}

func (m *message) texts() []string {
	list := make([]string, m.int())
	for i := range list {
		list[i] = m.text()
	}
	return list
}

func (m *message) putDeadline(d deadline) *message {
	return m.putInt(int64(d.end)).putInt(int64(d.span))
}

func (m *message) deadline() deadline {
	return deadline{end: clock.Time(m.int()), span: time.Duration(m.int())}
}

func (m *message) putPlan(p plan) *message {
	return m.putTexts(p.args).putTexts(p.env).putText(p.onStop).
		putInt(int64(p.grace)).putInt(int64(p.timeout)).putBool(p.leaveRunning).
		putInt(int64(p.callerGroup)).putInt(int64(p.group))
}

func (m *message) plan() plan {
	return plan{
		args: m.texts(), env: m.texts(), onStop: m.text(),
		grace: time.Duration(m.int()), timeout: time.Duration(m.int()), leaveRunning: m.bool(),
		callerGroup: int(m.int()), group: int(m.int()),
	}
}

func (m *message) putHook(h stopHook) *message {
	return m.putInt(int64(h.pid)).putInt(int64(h.lateEnd))
}

func (m *message) hook() stopHook {
	return stopHook{started: true, pid: int(m.int()), lateEnd: clock.Time(m.int())}
}

func (m *message) putProcess(p Process) *message { return m.putInt(int64(p.PID)).putInt(p.Start) }

func (m *message) process() Process { return Process{PID: int(m.int()), Start: m.int()} }

func (m *message) putResult(r Result) *message {
	return m.putInt(int64(r.Code)).putInt(int64(r.Signal)).
		putBool(r.Lost).putBool(r.Unstarted).putBool(r.TimedOut)
}

func (m *message) result() Result {
	return Result{
		Code: int(m.int()), Signal: syscall.Signal(m.int()),
		Lost: m.bool(), Unstarted: m.bool(), TimedOut: m.bool(),
	}
}
