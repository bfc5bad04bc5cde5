package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/rlock-dev/rlock/pkg/lock"
)

var (
	errSoldOut  = errors.New("sold out")
	errBadCount = errors.New("count must be a whole number, 0 or more")
)

// shop reads, decides and writes in separate steps, as it would with a store
// that has no atomic counters. Only the guard keeps two requests apart.
type shop struct {
	rdb   *redis.Client
	guard guard
}

func (s shop) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("PUT /stock/{product}", handler(s.restock))
	mux.Handle("GET /stock/{product}", s.counter("stock:"))
	mux.Handle("POST /orders/{product}", handler(s.sell))
	mux.Handle("GET /orders/{product}", s.counter("orders:"))
	mux.Handle("POST /order-numbers", handler(s.nextOrderNumber))
	return mux
}

// sell takes one from the stock, and returns how many are left.
// Each product has its own lock, so a rush on one does not delay the others.
func (s shop) sell(r *http.Request) (left int, err error) {
	product := r.PathValue("product")
	err = s.guard(r.Context(), "product:"+product, func(ctx context.Context) error {
		stock, err := s.read(ctx, "stock:"+product)
		if err != nil {
			return err
		}
		if stock == 0 {
			return errSoldOut
		}
		left = stock - 1
		_, err = s.rdb.TxPipelined(ctx, func(tx redis.Pipeliner) error {
			tx.Set(ctx, "stock:"+product, left, 0)
			tx.Incr(ctx, "orders:"+product)
			return nil
		})
		return err
	})
	return left, err
}

func (s shop) nextOrderNumber(r *http.Request) (number int, err error) {
	err = s.guard(r.Context(), "order-number", func(ctx context.Context) error {
		last, err := s.read(ctx, "order-number")
		if err != nil {
			return err
		}
		number = last + 1
		return s.rdb.Set(ctx, "order-number", number, 0).Err()
	})
	return number, err
}

func (s shop) restock(r *http.Request) (int, error) {
	product := r.PathValue("product")
	count, err := strconv.Atoi(r.FormValue("count"))
	if err != nil || count < 0 {
		return 0, errBadCount
	}
	return count, s.guard(r.Context(), "product:"+product, func(ctx context.Context) error {
		return s.rdb.Set(ctx, "stock:"+product, count, 0).Err()
	})
}

func (s shop) counter(prefix string) handler {
	return func(r *http.Request) (int, error) { return s.read(r.Context(), prefix+r.PathValue("product")) }
}

// read counts a missing key as 0.
func (s shop) read(ctx context.Context, key string) (int, error) {
	n, err := s.rdb.Get(ctx, key).Int()
	if errors.Is(err, redis.Nil) {
		return 0, nil
	}
	return n, err
}

// A handler answers a request with a number.
type handler func(*http.Request) (int, error)

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	n, err := h(r)
	switch {
	case err == nil:
		fmt.Fprintln(w, n)
	case errors.Is(err, lock.ErrBusy): // its text names the holder, which is not for customers
		http.Error(w, "busy, try again", http.StatusTooManyRequests)
	case errors.Is(err, errSoldOut):
		http.Error(w, errSoldOut.Error(), http.StatusGone)
	case errors.Is(err, errBadCount), errors.Is(err, lock.ErrInvalid):
		http.Error(w, err.Error(), http.StatusBadRequest)
	default:
		log.Printf("%s: %v", r.Pattern, err)
		http.Error(w, "something went wrong", http.StatusInternalServerError)
	}
}
