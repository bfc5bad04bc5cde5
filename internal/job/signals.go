package job

import (
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"
)

// endingSignals ask a job to end.
var endingSignals = []os.Signal{syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT}

func isEnding(sig os.Signal) bool { return slices.Contains(endingSignals, sig) }

// Notify catches the signals that Run passes on, except those that were ignored
// when the program started.
func Notify() <-chan os.Signal {
	caught := make(chan os.Signal, 16)
	signal.Notify(caught, catchable(append(endingSignals, syscall.SIGUSR1, syscall.SIGUSR2))...)
	return caught
}

// catchable leaves out the signals that must stay ignored. The Go runtime has put
// handlers on most of them, which a child would inherit as the default action.
func catchable(signals []os.Signal) []os.Signal {
	for _, sig := range []syscall.Signal{
		syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGPIPE,
		syscall.SIGALRM, syscall.SIGXCPU, syscall.SIGXFSZ, syscall.SIGWINCH,
	} {
		if ignoredAtStart(sig) {
			signal.Ignore(sig)
		}
	}
	return slices.DeleteFunc(slices.Clone(signals), signal.Ignored)
}

// Exit ends the program with code, or by SIGINT if that is what sig is: a shell
// stops its script on Ctrl-C only if the command died of it.
func Exit(code int, sig syscall.Signal) {
	if sig == syscall.SIGINT && !signal.Ignored(sig) && os.Getpid() != 1 { // 1 cannot kill itself
		signal.Reset(sig)
		_ = syscall.Kill(os.Getpid(), sig)
		time.Sleep(time.Second) // another thread may be the one to take it
	}
	os.Exit(code)
}
