// Command rlock is flock for many machines: it holds a lock in Redis while a command runs.
package main

import (
	"os"

	"github.com/redis/go-redis/v9/logging"

	"github.com/rlock-dev/rlock/cmd"
	"github.com/rlock-dev/rlock/internal/job"
	"github.com/rlock-dev/rlock/internal/local"
)

func main() {
	logging.Disable() // go-redis would write into the job's stderr
	switch {
	case job.IsGuardian():
		os.Exit(job.Guard(cmd.CarryOutWill))
	case local.IsServer():
		os.Exit(local.Serve())
	default:
		job.Exit(cmd.Execute())
	}
}
