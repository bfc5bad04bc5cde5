// Command gendocs writes what is derived from the tree of commands. Run it in the repository's root.
//
//	gendocs            the completion scripts and docs/reference.md, which are committed
//	gendocs -man DIR   the man pages, for a release
//
// It has templates of its own because cobra/doc leaves out help topics and the names of flags' values.
package main

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/rlock-dev/rlock/cmd"
)

// files maps a path to what writes its content.
type files map[string]func(io.Writer) error

func main() {
	log.SetFlags(0)
	manDir := flag.String("man", "", "write the man pages into `DIR`, and nothing else")
	flag.Parse()

	root := newTree()
	wanted := committed(root)
	if *manDir != "" {
		wanted = manPages(root, *manDir)
	}
	if err := wanted.save(); err != nil {
		log.Fatal(err)
	}
}

// newTree includes the help command, which cobra adds only when it executes.
func newTree() *cobra.Command {
	root := cmd.NewRoot()
	root.InitDefaultHelpCmd()
	return root
}

func committed(root *cobra.Command) files {
	return files{
		"completions/rlock.bash": func(w io.Writer) error { return cmd.WriteBashCompletion(root, w) },
		"completions/_rlock":     root.GenZshCompletion,
		"completions/rlock.fish": func(w io.Writer) error { return root.GenFishCompletion(w, true) },
		"docs/reference.md":      func(w io.Writer) error { return reference.Execute(w, root) },
	}
}

func (f files) save() error {
	for path, write := range f {
		var content bytes.Buffer
		if err := write(&content); err != nil {
			return fmt.Errorf("generating %s: %w", path, err)
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, content.Bytes(), 0o644); err != nil {
			return err
		}
	}
	return nil
}
