package local

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/rlock-dev/rlock/internal/embedded"
)

// A snapshot is a series of RESP arrays: [magic, format], the commands that make
// the keys again, and [magic, status].
const (
	magic  = "rlock-local"
	format = "1"
)

// A status tells the next server how this one ended.
type status string

const (
	running  status = "running"  // it may have had clients, who will want their locks back
	finished status = "finished" // it had none
)

func save(store *embedded.Store, path string, status status) error {
	var data bytes.Buffer
	embedded.WriteCommands(&data, []string{magic, format})
	embedded.WriteCommands(&data, store.Dump()...)
	embedded.WriteCommands(&data, []string{magic, string(status)})
	if err := os.WriteFile(path+".new", data.Bytes(), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// load returns a store with the keys that were saved. It admits that it may have
// forgotten holders, which makes callers wait, only if its predecessor crashed.
func load(path string) (*embedded.Store, error) {
	commands, status, err := readSnapshot(path)
	if err != nil {
		return nil, err
	}
	store, err := embedded.New()
	if err != nil {
		return nil, err
	}
	store.Restore(commands)
	if status != finished {
		store.AdmitLoss()
	}
	return store, nil
}

// readSnapshot takes a damaged file, as a power cut can leave, for a crash that saved nothing.
func readSnapshot(path string) (commands [][]string, _ status, _ error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, finished, nil
	} else if err != nil {
		return nil, "", err
	}
	r := bufio.NewReader(bytes.NewReader(data))
	next := func() []string {
		command, _ := embedded.ReadCommand(r)
		return command
	}
	isMark := func(record []string) bool { return len(record) == 2 && record[0] == magic }

	if header := next(); isMark(header) && header[1] != format {
		return nil, "", fmt.Errorf("it has format %q, from another version of rlock; this one reads format %s", header[1], format)
	}
	for record := next(); record != nil; record = next() {
		if isMark(record) {
			return commands, status(record[1]), nil
		}
		commands = append(commands, record)
	}
	return nil, running, nil
}
