// Delay prints the address of a proxy that adds 1 ms to each round trip to its argument.
// It is a process of its own so that it neither shares a scheduler with the clients nor shows in their profile.
package main

import (
	"fmt"
	"os"
	"time"

	"github.com/rlock-dev/rlock/internal/redistest"
)

func main() {
	proxy := redistest.NewProxy(new(redistest.Standalone), os.Args[len(os.Args)-1])
	proxy.SetLatency(time.Millisecond)
	proxy.StopReading() // like a network, it costs the same whatever the protocol
	fmt.Println(proxy.Addr)
	select {}
}
