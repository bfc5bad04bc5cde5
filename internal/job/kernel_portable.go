//go:build !linux || portable

package job

import (
	"os"
	"syscall"
	"time"

	"github.com/rlock-dev/rlock/internal/clock"
)

// kernel is only an alarm clock here: nothing acts for a guardian that is frozen or dead.
type kernel struct{ alarm *time.Timer }

func (k *kernel) open() error {
	k.alarm = time.AfterFunc(clock.Until(never), func() { _ = syscall.Kill(os.Getpid(), syscall.SIGCONT) })
	return nil
}

func (k *kernel) wakeUsAt(t clock.Time) { k.alarm.Reset(clock.Until(t)) }
func (k *kernel) wakeUsAfter(int)       {}
func (k *kernel) killUsAt(clock.Time)   {}
func (k *kernel) killWithUs(_, _ int)   {}
func (k *kernel) killNow(int)           {}
func (k *kernel) standDown()            { k.alarm.Stop() }

// reserveGroup leaves COMMAND to start a group of its own.
func reserveGroup() (leader int, err error) { return 0, nil }

func jobAttr() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
