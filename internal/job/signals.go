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
	signal.Notify(caught, append(catchable(endingSignals), syscall.SIGUSR1, syscall.SIGUSR2)...)
	return caught
}

// catchable leaves out the signals that must stay ignored.
//
// Of these the Go runtime preserves an inherited "ignore" only for HUP and INT.
// A shell ignores INT and QUIT together for `command &`, so INT speaks for both.
func catchable(signals []os.Signal) []os.Signal {
	if signal.Ignored(syscall.SIGINT) {
		signal.Ignore(syscall.SIGQUIT)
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
