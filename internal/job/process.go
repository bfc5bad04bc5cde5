package job

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// pollTime is how often we look at processes whose end the system does not announce to us.
const pollTime = 200 * time.Millisecond

// Process identifies a process of this machine. A later process with the same pid has another Start.
type Process struct {
	PID   int
	Start int64 // in clock ticks since boot, or 0 where the system does not say
}

// String returns "PID@START", or only the pid if there is no start time.
func (p Process) String() string {
	if p.Start == 0 {
		return strconv.Itoa(p.PID)
	}
	return fmt.Sprintf("%d@%d", p.PID, p.Start)
}

// Ended reports whether p is gone, or is a zombie.
func (p Process) Ended() bool {
	now, ok := lookUp(p.PID)
	return !ok || now.Process != p || now.zombie
}

// A process is a row of the system's process table.
type process struct {
	Process
	parent, group int
	zombie        bool
	name          string // the program's, without arguments
}

// Ancestors returns this process's parent, its grandparent and so on, as far as they can be seen.
func Ancestors() (line []Process) {
	for p, ok := lookUp(os.Getppid()); ok && !slices.Contains(line, p.Process); p, ok = lookUp(p.parent) {
		line = append(line, p.Process)
	}
	return line
}

var firstParent = os.Getppid()

// Orphaned reports whether the process that started this one has ended.
// Only a change of parent counts: in a container, a living parent may be pid 1 or 0.
func Orphaned() bool { return os.Getppid() != firstParent }

// Machine says what this machine lacks for supervising a job. A nil error means that the part works.
type Machine struct {
	Processes error // the list of processes: /proc, or ps(1) if Portable
	Subreaper error // the kernel's means to keep orphans under the guardian
	Portable  bool  // this build does without a subreaper, and promises less
}

// CheckMachine tries what Run needs of the system. It leaves this process a subreaper.
func CheckMachine() Machine {
	_, err := processes()
	return Machine{Processes: err, Subreaper: becomeSubreaper(), Portable: !subreaper}
}

// describe names the first few processes, as in "pid 7 (sleep), pid 9 (ssh)".
func describe(list []process) string {
	const few = 3
	var names []string
	for _, p := range list[:min(len(list), few)] {
		names = append(names, fmt.Sprintf("pid %d (%s)", p.PID, strings.Map(printable, p.name)))
	}
	if len(list) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(list)-few)
	}
	return strings.Join(names, ", ")
}

func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return '?'
}
