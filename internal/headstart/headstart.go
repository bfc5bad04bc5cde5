// Package headstart launches the guardian of a run while the program's other packages
// are still being initialised. The guardian's own start-up is what a short job waits for.
package headstart

import (
	"os"

	"github.com/rlock-dev/rlock/internal/job"
)

// Guardian is nil unless the first argument is "run" and all went well.
var Guardian = launch()

func launch() *job.Guardian {
	if len(os.Args) < 2 || os.Args[1] != "run" {
		return nil
	}
	guardian, _ := job.Start() // run tries again, and reports the failure
	return guardian
}
