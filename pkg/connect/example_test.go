package connect_test

import (
	"context"
	"log"
	"os"

	"github.com/rlock-dev/rlock/pkg/connect"
	"github.com/rlock-dev/rlock/pkg/lock"
)

func ExampleOpen() {
	locks, err := connect.Open(os.Getenv("RLOCK_REDIS"), connect.Options{
		PasswordFile: "/run/secrets/redis",
		Lock:         lock.Config{Prefix: "lock:"},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer locks.Close()

	err = locks.Do(context.Background(), "orders", lock.Options{}, func(_ context.Context, lease *lock.Lease) error {
		log.Println("working under fence", lease.Fence())
		return nil
	})
	if err != nil {
		log.Print(err)
	}
}
