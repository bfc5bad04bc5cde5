package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/rlock-dev/rlock/internal/redistest"
)

// TestMain lets the tests run this binary as a shop, which lasts until its stdin closes.
func TestMain(m *testing.M) {
	if os.Getenv("SHOP_TEST_SERVE") != "" {
		go main()
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	m.Run()
}

// A site is two shop processes that reach one Redis through a proxy.
type site struct {
	t     *testing.T
	redis *redistest.Server
	proxy *redistest.Proxy
	urls  [2]string
	http  *http.Client
}

func openSite(t *testing.T, mode string) *site {
	t.Helper()
	s := &site{t: t, redis: redistest.Start(t), http: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: clients}}}
	s.proxy = redistest.NewProxy(t, s.redis.Addr)
	for i := range s.urls {
		// No limit on time, so that a write can be held back for as long as a test likes.
		shop := exec.Command(os.Args[0], "-listen=127.0.0.1:0", "-mode="+mode, "-wait=1h", "-redis="+s.proxy.URL()+"?read_timeout=-1")
		shop.Env, shop.Stderr = append(os.Environ(), "SHOP_TEST_SERVE=1"), os.Stderr
		stdin, err := shop.StdinPipe()
		s.must(err)
		stdout, err := shop.StdoutPipe()
		s.must(err)
		s.must(shop.Start())
		t.Cleanup(func() {
			stdin.Close()
			s.must(shop.Wait())
		})
		_, err = fmt.Fscanln(stdout, &s.urls[i])
		s.must(err)
	}
	s.redis.WaitSettled()
	return s
}

func (s *site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

type answer struct{ status, number int }

// ask sends a request such as "GET /stock/tea". Even clients use one process, odd ones the other.
func (s *site) ask(client int, request string) answer {
	method, path, _ := strings.Cut(request, " ")
	req, _ := http.NewRequestWithContext(s.t.Context(), method, s.urls[client%2]+path, nil)
	resp, err := s.http.Do(req)
	if err != nil {
		return answer{}
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	number, _ := strconv.Atoi(strings.TrimSpace(string(body)))
	return answer{resp.StatusCode, number}
}

func (s *site) number(client int, request string) int {
	s.t.Helper()
	a := s.ask(client, request)
	if a.status != http.StatusOK {
		s.t.Fatalf("%s: status %d", request, a.status)
	}
	return a.number
}

// rush sends a request so many times from all clients at once. It returns the numbers
// that came back, in order, and how many requests were turned away.
func (s *site) rush(request string, times int) (numbers []int, turnedAway int) {
	answers := make([]answer, times)
	var all sync.WaitGroup
	for client := range clients {
		all.Go(func() {
			for i := client; i < times; i += clients {
				answers[i] = s.ask(client, request)
			}
		})
	}
	all.Wait()
	for _, a := range answers {
		switch a.status {
		case http.StatusOK:
			numbers = append(numbers, a.number)
		case http.StatusTooManyRequests:
			turnedAway++
		default:
			s.t.Errorf("%s: status %d", request, a.status)
		}
	}
	slices.Sort(numbers)
	return numbers, turnedAway
}

// stallOrder stops an order for a product after it has read the stock, and before it writes.
func (s *site) stallOrder(product string) (finish func()) {
	trap := s.proxy.HoldRequest(func(c redistest.Command) bool { return c.Is("set") && c[1] == "stock:"+product })
	answered := make(chan answer, 1)
	go func() { answered <- s.ask(0, "POST /orders/"+product) }()
	redistest.Eventually(s.t, "an order to reach its write", trap.Sprung)
	return func() {
		trap.Release()
		if a := <-answered; a.status != http.StatusOK {
			s.t.Errorf("the stalled order: status %d", a.status)
		}
	}
}
