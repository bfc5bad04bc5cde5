// Command rlock is flock for many machines: it holds a lock in Redis while a command runs.
//
// These spare each start some work that is meant for servers.
//
//go:debug containermaxprocs=0
//go:debug updatemaxprocs=0
//go:debug decoratemappings=0
package main

import (
	"os"
	"runtime"
	"time"

	"github.com/redis/go-redis/v9/logging"

	"github.com/rlock-dev/rlock/cmd"
	"github.com/rlock-dev/rlock/internal/job"
	"github.com/rlock-dev/rlock/internal/local"
)

func main() {
	logging.Disable() // go-redis would write into the job's stderr
	job.SetCover(cmd.Cover)
	switch {
	case job.IsKeeper():
		os.Exit(job.Keep(cmd.Keep))
	case job.IsGuardian():
		os.Exit(job.Guard(cmd.RunCleanup))
	case local.IsServer():
		os.Exit(local.Serve())
	default:
		// Once the start is over our goroutines only take turns, which is quicker on one thread.
		time.AfterFunc(10*time.Millisecond, func() { runtime.GOMAXPROCS(1) })
		job.Exit(cmd.Execute())
	}
}
