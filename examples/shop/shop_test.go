package main

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/rlock-dev/rlock/internal/redistest"
	"github.com/rlock-dev/rlock/pkg/lock"
)

const (
	stock   = 100_000
	orders  = 1_000
	clients = 100
)

func (s *site) restock(product string) {
	s.number(0, fmt.Sprintf("PUT /stock/%s?count=%d", product, stock))
}

func (s *site) wantBooks(product string, wantStock, wantOrders int) {
	s.t.Helper()
	if left, sold := s.number(0, "GET /stock/"+product), s.number(1, "GET /orders/"+product); left != wantStock || sold != wantOrders {
		s.t.Errorf("%s: %d in stock and %d orders, want %d and %d", product, left, sold, wantStock, wantOrders)
	}
}

func TestWaitingServesEveryOrder(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"wait", "spin"} {
		s := openSite(t, mode)
		s.restock("tea")
		s.rush("POST /orders/tea", orders)
		s.wantBooks("tea", stock-orders, orders)
	}
}

func TestTurningAwayBooksOnlyWhatItSold(t *testing.T) {
	t.Parallel()
	s := openSite(t, "turn-away")
	s.restock("tea")

	finish := s.stallOrder("tea")
	if _, turnedAway := s.rush("POST /orders/tea", clients); turnedAway != clients {
		t.Errorf("%d of %d orders were turned away while the lock was held", turnedAway, clients)
	}
	finish()
	s.wantBooks("tea", stock-1, 1)

	s.restock("coffee")
	sold, _ := s.rush("POST /orders/coffee", orders)
	if len(sold) == 0 {
		t.Error("every order was turned away")
	}
	s.wantBooks("coffee", stock-len(sold), len(sold))
}

// One slow order is enough: it writes back a stock that the others have long since changed.
func TestWithoutTheLockUpdatesAreLost(t *testing.T) {
	t.Parallel()
	s := openSite(t, "no-lock")
	s.restock("tea")
	finish := s.stallOrder("tea")
	s.rush("POST /orders/tea", orders-1)
	finish()
	s.wantBooks("tea", stock-1, orders)
}

func TestARushOnOneProductDoesNotDelayAnother(t *testing.T) {
	t.Parallel()
	s := openSite(t, "wait")
	s.restock("tea")
	s.restock("coffee")
	locks, err := lock.New(s.redis.Client(), lock.Config{Prefix: "lock:"})
	s.must(err)
	defer locks.Close()

	finish := s.stallOrder("tea")
	rushed := make(chan struct{})
	go func() {
		defer close(rushed)
		s.rush("POST /orders/tea", clients)
	}()
	redistest.Eventually(t, "every client to queue for tea", func() bool {
		info, err := locks.Inspect(t.Context(), "product:tea")
		waiting := 0 // each shop has one entry, and a line behind it
		for _, h := range info.Holders {
			waiting += h.Behind
		}
		for _, w := range info.Waiters {
			waiting += 1 + w.Behind
		}
		return err == nil && waiting == clients
	})

	s.rush("POST /orders/coffee", clients)
	s.wantBooks("coffee", stock-clients, clients)
	s.wantBooks("tea", stock, 0)

	finish()
	<-rushed
	s.wantBooks("tea", stock-clients-1, clients+1)
}

func TestOrderNumbersHaveNoDuplicateAndNoGap(t *testing.T) {
	t.Parallel()
	numbers, _ := openSite(t, "wait").rush("POST /order-numbers", orders)
	if len(numbers) != orders {
		t.Fatalf("got %d numbers, want %d", len(numbers), orders)
	}
	for i, number := range numbers {
		if number != i+1 {
			t.Fatalf("got %d where %d belongs", number, i+1)
		}
	}
}

func TestRefusals(t *testing.T) {
	t.Parallel()
	s := openSite(t, "wait")
	for request, want := range map[string]int{
		"POST /orders/tea":        http.StatusGone,
		"POST /orders/a%0Ab":      http.StatusBadRequest,
		"PUT /stock/tea?count=-1": http.StatusBadRequest,
		"PUT /stock/tea":          http.StatusBadRequest,
	} {
		if got := s.ask(0, request).status; got != want {
			t.Errorf("%s: status %d, want %d", request, got, want)
		}
	}
}
