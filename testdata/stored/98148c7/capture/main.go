// This program is built against commit 98148c7. It stores what only the library can, and prints a lock's keys.
package main

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/pkg/lock"
)

const prefix = "stored00:"

var (
	ctx = context.Background()
	rdb = redis.NewClient(&redis.Options{Addr: "127.0.0.1:23981", Password: "s3cret", DB: 2})
)

func main() {
	map[string]func(string){"brief": brief, "undone": undone, "dump": dump}[os.Args[1]](os.Args[2])
}

func must[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

// brief leaves a lock in format 2, which a client writes once it knows the server.
func brief(name string) {
	client := must(lock.New(rdb, lock.Config{Prefix: prefix}))
	must(client.Acquire(ctx, "other", lock.Options{}))
	must(client.Acquire(ctx, name, lock.Options{TTL: time.Hour, Reason: "order 7", Labels: map[string]string{"shop": "eu"}}))
}

// undone has a waiter give up just as the lock is handed to it.
func undone(name string) {
	config := lock.Config{Prefix: prefix, History: true}
	held := must(must(lock.New(rdb, config)).Acquire(ctx, name, lock.Options{}))
	waiting, giveUp := context.WithCancel(ctx)
	lease, _ := must(lock.New(rdb, config)).Acquire(waiting, name, lock.Options{Waiting: func(lock.Queue) {
		giveUp()
		must(0, held.Release(ctx))
	}})
	if lease != nil {
		panic("the grant won the race: try again")
	}
}

// dump leaves out receipts, which last only seconds.
func dump(name string) {
	key := prefix + name
	base := key + ":rlock{" + key + "}:"
	line := func(words ...string) { fmt.Println(strings.Trim(fmt.Sprintf("%q", words), "[]")) }
	for _, key := range []string{key, base + "state", base + "queue", base + "waiters", base + "history"} {
		switch must(rdb.Type(ctx, key).Result()) {
		case "none":
			continue
		case "string":
			line("SET", key, rdb.Get(ctx, key).Val())
		case "hash":
			for _, field := range slices.Sorted(slices.Values(rdb.HKeys(ctx, key).Val())) {
				line("HSET", key, field, rdb.HGet(ctx, key, field).Val())
			}
		case "zset":
			for _, z := range rdb.ZRangeWithScores(ctx, key, 0, -1).Val() {
				line("ZADD", key, fmt.Sprintf("%.0f", z.Score), z.Member.(string))
			}
		case "list":
			for _, item := range rdb.LRange(ctx, key, 0, -1).Val() {
				line("RPUSH", key, item)
			}
		}
		line("PEXPIREAT", key, fmt.Sprint(rdb.PExpireTime(ctx, key).Val().Milliseconds()))
	}
}
