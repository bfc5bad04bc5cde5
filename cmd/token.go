package cmd

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rlock-dev/rlock/internal/textfile"
	"github.com/rlock-dev/rlock/internal/ui"
	"github.com/rlock-dev/rlock/pkg/lock"
)

// tokenOptions are the two ways to name a token.
type tokenOptions struct {
	token string
	file  tokenFile
}

func (o *tokenOptions) addTokenFlags(cmd *cobra.Command) {
	cmd.Flags().SortFlags = false
	cmd.Flags().Var(textValue(&o.token), "token", "the `TOKEN` that holds the lock")
	cmd.Flags().Var(textValue((*string)(&o.file)), "token-file", "read the token from `FILE`")
}

// readToken returns "" if there is none, or no file.
func (o *tokenOptions) readToken() (string, error) {
	switch {
	case o.file == "":
		return o.token, nil
	case o.token != "":
		return "", ui.Contradiction("--token", "--token-file")
	}
	token, err := o.file.read()
	if err != nil {
		return "", ui.Usagef("cannot read the token file %s: %v", o.file, err)
	}
	return token, nil
}

// requireToken is readToken for a command that needs the lock.
func (o *tokenOptions) requireToken(name string) (string, error) {
	token, err := o.readToken()
	if err == nil && token == "" {
		return "", ui.Problemf(lock.ErrNotHeld, "lock %q is not ours: there is no token in %s", name, o.file).
			Hint("it was never acquired, or has been released")
	}
	return token, err
}

// explainFile words a failure to save the token.
func (o *tokenOptions) explainFile(s *session, name string, err error) error {
	if err == nil {
		return nil
	}
	p := ui.Usagef("cannot write the token file %s: %v", o.file, textfile.WithoutPath(err))
	if errors.Is(err, errOtherToken) {
		return p.Hint("give each job and each lock a file of its own").
			Hint("if it is left from an earlier job, clear it with: %s", s.suggest("release", name, "--if-held", "--token-file", string(o.file)))
	}
	return p
}

// tokenFile is the path of a file that holds a token and a newline.
type tokenFile string

var errOtherToken = errors.New("it already holds a token, which may still own a lock")

func (f tokenFile) read() (string, error) {
	line, err := textfile.ReadLine(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return strings.TrimSpace(line), err
}

// vacant accepts no file, an empty one as from mktemp, or one with this very token.
func (f tokenFile) vacant(token string) error {
	if info, err := os.Lstat(string(f)); err == nil && !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	found, err := f.read()
	if found != "" && found != token {
		return errOtherToken
	}
	return err
}

// checkWritable does all that save does but the last step, and leaves nothing behind.
func (f tokenFile) checkWritable(token string) error {
	if token != strings.TrimSpace(token) || !ui.IsPrintable(token) {
		return errors.New("a token with control characters, or spaces at an end, could not be read back")
	}
	return f.draft(token, os.Remove)
}

// save makes the file appear whole, readable by this user alone.
func (f tokenFile) save(token string) error {
	return f.draft(token, func(path string) error {
		// Unlike a rename, a link fails if another job's file has appeared since we looked.
		if os.Link(path, string(f)) == nil {
			return nil
		}
		if err := f.vacant(token); err != nil {
			return err
		}
		return os.Rename(path, string(f))
	})
}

// draft writes the token beside f, and passes that file's path to finish.
func (f tokenFile) draft(token string, finish func(path string) error) error {
	if err := f.vacant(token); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(string(f)), ".rlock-*")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.WriteString(token + "\n")
	if err := cmp.Or(err, file.Close()); err != nil {
		return err
	}
	return finish(file.Name())
}

// remove deletes the file if it still holds token. It leaves such things as /dev/stdin alone.
func (f tokenFile) remove(token string) error {
	if info, err := os.Lstat(string(f)); err == nil && info.Mode().IsRegular() && f.vacant(token) == nil {
		return os.Remove(string(f))
	}
	return nil
}
