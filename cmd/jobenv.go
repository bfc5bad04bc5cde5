package cmd

import (
	"cmp"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/rlock-dev/rlock/pkg/lock"
)

// The variables that run gives its job. None of them is a setting.
const (
	variableName      = "RLOCK_NAME"
	variableToken     = "RLOCK_TOKEN"
	variableFence     = "RLOCK_FENCE"
	variableSlot      = "RLOCK_SLOT"
	variableEnclosing = "RLOCK_ENCLOSING"
)

func isJobVariable(name string) bool {
	return slices.Contains([]string{variableName, variableToken, variableFence, variableSlot, variableEnclosing}, name)
}

// enclosingTokens returns the tokens of the runs that this process is inside of, at any depth.
func enclosingTokens() []string { return strings.Fields(os.Getenv(variableEnclosing)) }

// jobEnvironment is our own, with this lease in place of an enclosing run's.
func jobEnvironment(name string, lease *lock.Lease) []string {
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		variable, _, _ := strings.Cut(entry, "=")
		return isJobVariable(variable)
	})
	env = append(env,
		variableName+"="+name,
		variableToken+"="+lease.Token(),
		variableEnclosing+"="+strings.Join(append(enclosingTokens(), lease.Token()), " "),
	)
	if lease.Fence() != 0 {
		env = append(env, variableFence+"="+strconv.FormatInt(lease.Fence(), 10))
	}
	if lease.Slot() != 0 {
		env = append(env, variableSlot+"="+cmp.Or(lease.SlotName(), strconv.Itoa(lease.Slot())))
	}
	return env
}
