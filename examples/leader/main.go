// Leader elects one of any number of processes, and has it work until it is told to stop or loses the lock.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/rlock-dev/rlock/pkg/connect"
	"github.com/rlock-dev/rlock/pkg/lock"
)

func main() {
	url := flag.String("redis", "", "`URL` of Redis, in any form that rlock takes (required)")
	flag.Parse()
	if err := run(*url); err != nil {
		log.Fatal(err)
	}
}

func run(url string) error {
	locks, err := connect.Open(url, connect.Options{Lock: lock.Config{Logger: slog.Default()}})
	if err != nil {
		return err
	}
	defer locks.Close()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	return campaign(ctx, locks.Client, lead)
}

// campaign queues for the lead, and again whenever it is lost, until ctx ends.
// A leader that stops hands over at once. One that dies is replaced within the TTL.
func campaign(ctx context.Context, locks *lock.Client, lead func(context.Context, *lock.Lease) error) error {
	for ctx.Err() == nil {
		err := locks.Do(ctx, "leader", lock.Options{TTL: 15 * time.Second}, lead)
		if ctx.Err() != nil {
			break
		} else if !errors.Is(err, lock.ErrLost) && !errors.Is(err, lock.ErrUnavailable) {
			return err
		}
		log.Print(err)
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
	return nil //nolint:nilerr // a signal is the normal way to end
}

// lead stands for the leader's work. Its context ends on a signal, and before anyone else can be elected.
func lead(ctx context.Context, lease *lock.Lease) error {
	for {
		fmt.Println("leading, in term", lease.Fence())
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(time.Second):
		}
	}
}
