package main

import (
	"slices"
	"time"
)

func ordersTable() table {
	t := table{
		title: "Order numbers and a flash sale", columns: []string{"rlock", "spin"}, ratio: "rlock's lead",
		note: "100 callers on two clients read, increment and write a counter under one lock. In the sale, " +
			"100 customers order one product over HTTP from two processes of `examples/shop`.",
	}
	for _, k := range links {
		t.benchmarks = append(t.benchmarks, benchmark{
			id: k.id("orders"), work: "Order numbers, " + string(k),
			figures: []figure{{name: "orders", unit: "/s", rising: true}, {name: "longest wait", unit: "ms"}},
			entrants: func(l *lab) []entrant {
				libraries := slices.DeleteFunc(l.libraries(retries[1:]), func(lib library) bool { return !slices.Contains(t.columns, lib.column) })
				return libraryTrial(orderNumbers).entrants(l, libraries, k)
			},
		}, flashSale(k))
	}
	return t
}

// orderNumbers fails on a duplicate or a gap, either of which would leave the counter out of step.
func orderNumbers(l *lab, lib library, k link, length time.Duration) []float64 {
	store, counter := l.client(l.via(k, l.redis().Addr), tuning{}), l.name()
	l.must(store.Set(l.ctx, counter, 0, 0).Err())
	t := l.contend(crowd{100, 2, 1}, lib, k, length, func() error {
		last, err := store.Get(l.ctx, counter).Int()
		if err != nil {
			return err
		}
		return store.Set(l.ctx, counter, last+1, 0).Err()
	})
	if last, err := store.Get(l.ctx, counter).Int(); err != nil || last != t.grants {
		l.Fatalf("%s: the last of %d orders has the number %d (%v)", lib.column, t.grants, last, err)
	}
	return []float64{t.perSecond, millis(t.longestWait)}
}
