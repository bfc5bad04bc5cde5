package doctor

import "github.com/rlock-dev/rlock/internal/job"

// Machine reports on what this machine offers for supervising a job.
func Machine(m job.Machine) Report {
	r := Report{Server: "this machine"}
	if m.Processes != nil {
		r.find("processes", Fail, "they cannot be listed, so a job could not be stopped: "+m.Processes.Error(), "mount /proc, or on other systems than Linux install ps")
	} else {
		r.find("processes", OK, "they can be listed")
	}
	switch {
	case m.Portable:
		r.find("subreaper", Warn, "this system has none, so a process that leaves its job's session and parent can outlive the lock", "run jobs that start daemons on Linux")
	case m.Subreaper != nil:
		r.find("subreaper", Fail, m.Subreaper.Error(), "run starts no job here; use another kernel or sandbox")
	default:
		r.find("subreaper", OK, "a job's processes stay under rlock, daemons too")
	}
	return r
}
