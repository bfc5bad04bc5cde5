// Shop is a small HTTP service that any number of processes can run over one Redis.
// It sells from a stock and hands out order numbers, each under a lock.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/pkg/lock"
)

func main() {
	log.SetFlags(0)
	log.Fatal("shop: ", serve())
}

func serve() error {
	listen := flag.String("listen", "127.0.0.1:8080", "`address` to serve on")
	redisURL := flag.String("redis", "", "`URL` of Redis, such as redis://127.0.0.1:6379 (required)")
	mode := flag.String("mode", "wait", "what a request does about a busy lock: wait, turn-away, spin or no-lock")
	patience := flag.Duration("wait", 10*time.Second, "how long a request may wait")
	retry := flag.Duration("retry", 10*time.Millisecond, "how long -mode spin sleeps between tries")
	flag.Parse()

	options, err := redis.ParseURL(*redisURL)
	if err != nil {
		return errors.New("-redis needs a URL such as redis://127.0.0.1:6379") // the parser's own error can quote a password
	}
	options.ContextTimeoutEnabled = true
	options.MaxRetries = -1 // a sale whose reply is lost must not be booked twice
	rdb := redis.NewClient(options)
	defer rdb.Close()

	locks, err := lock.New(rdb, lock.Config{Prefix: "lock:"})
	if err != nil {
		return err
	}
	defer locks.Close()

	guards := map[string]guard{"wait": waiting(locks, *patience), "turn-away": turningAway(locks), "spin": spinning(rdb, *retry), "no-lock": unguarded}
	if guards[*mode] == nil {
		return fmt.Errorf("-mode is wait, turn-away, spin or no-lock, not %q", *mode)
	}

	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		return err
	}
	fmt.Printf("http://%s\n", listener.Addr())
	server := http.Server{Handler: shop{rdb, guards[*mode]}.routes(), ReadHeaderTimeout: 10 * time.Second}
	return server.Serve(listener)
}
