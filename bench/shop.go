package main

import (
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// flashSale is the row of examples/shop. The peer is the same program on its spin lock.
func flashSale(k link) benchmark {
	return benchmark{
		id: k.id("sale"), work: "Flash sale, " + string(k),
		figures: []figure{{name: "orders", unit: "/s", rising: true}, {name: "longest wait", unit: "ms"}},
		entrants: func(l *lab) []entrant {
			entrants := []entrant{{column: "rlock", trial: func(length time.Duration) []float64 { return l.sell(k, length) }}}
			for _, t := range retries[1:] {
				entrants = append(entrants, entrant{"spin", t.String(), func(length time.Duration) []float64 {
					return l.sell(k, length, "-mode=spin", "-retry="+t.retry.String())
				}})
			}
			return entrants
		},
	}
}

// sell has 100 customers order one product from two shops. It fails unless the books add up.
func (l *lab) sell(k link, length time.Duration, flags ...string) []float64 {
	const customers, stock = 100, 1_000_000
	l.redis().Settle("lock:")
	var shops [2]string
	for i := range shops {
		shop := l.command(append([]string{l.build("../examples/shop"), "-listen=127.0.0.1:0", "-wait=1m", "-redis=redis://" + l.via(k, l.redis().Addr)}, flags...)...)
		stdout, err := shop.StdoutPipe()
		l.must(err)
		l.background(&l.trial, shop)
		_, err = fmt.Fscanln(stdout, &shops[i])
		l.must(err)
	}
	product, client := l.name(), &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: customers}}
	defer client.CloseIdleConnections()
	l.redis().Do("SET", "stock:"+product, stock)

	from := time.Now().Add(length / 10) // connections are made by then
	until := from.Add(length)
	var sold, timed atomic.Int64
	var longestWait time.Duration
	var mu sync.Mutex
	for _, err := range inParallel(customers, func(customer int) error {
		for asked := time.Now(); asked.Before(until); asked = time.Now() {
			response, err := client.Post(shops[customer%2]+"/orders/"+product, "", nil)
			if err != nil {
				return err
			}
			_, err = io.Copy(io.Discard, response.Body)
			if response.Body.Close(); err != nil || response.StatusCode != http.StatusOK {
				return fmt.Errorf("an order got %s: %w", response.Status, err)
			}
			if sold.Add(1); time.Now().After(from) && time.Now().Before(until) {
				timed.Add(1)
			}
			mu.Lock()
			longestWait = max(longestWait, time.Since(asked))
			mu.Unlock()
		}
		return nil
	}) {
		l.must(err)
	}
	if left, err := l.redis().Do("GET", "stock:"+product).Int64(); err != nil || left != stock-sold.Load() {
		l.Fatalf("%d are left of %d after %d orders (%v)", left, stock, sold.Load(), err)
	}
	return []float64{float64(timed.Load()) / length.Seconds(), millis(longestWait)}
}
