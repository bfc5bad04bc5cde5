// Package headstart sets the guardian of a run going while the program's other packages
// are still being initialised. The guardian's own start-up is what a short job waits for.
package headstart

import (
	"os"

	"github.com/rlock-dev/rlock/internal/job"
)

// Guardian is nil unless the first argument is "run" and all went well.
var Guardian *job.Guardian

func init() {
	switch {
	case job.IsGuardian():
		job.GuardEarly()
	case len(os.Args) > 1 && os.Args[1] == "run":
		Guardian, _ = job.Start() // run tries again, and reports the failure
	}
}
