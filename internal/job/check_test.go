package job

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// Check must agree with what a real start does. The test is not parallel: a fork
// elsewhere could hold one of its new files open for writing.
func TestCheck(t *testing.T) {
	t.Chdir(t.TempDir())
	for file, text := range map[string]string{
		"a/plain": "true", "a/script": "#! /bin/sh -e\n", "a/crlf": "#!/bin/sh\r\n", "a/orphan": "#!/no/such\n",
		"a/env": "#!/usr/bin/env sh \n", "a/env-missing": "#!/usr/bin/env missing\n", "a/env-crlf": "#!/usr/bin/env sh\r\n",
		"a/env-split": "#!/usr/bin/env -S sh -e\n", "a/empty": "#!\n", "a/nested": "#!a/orphan\n", "a/by-dir": "#!/bin\n",
		"a/long":     "#!" + strings.Repeat("/", 200) + "bin/sh\n",
		"a/shadowed": "#!/no/such\n", "b/shadowed": "true", "b/env-missing": "true", "b/unset": "true",
	} {
		must(os.MkdirAll(filepath.Dir(file), 0o755))
		must(os.WriteFile(file, []byte(text), 0o755))
	}
	must(os.WriteFile("a/denied", nil, 0o644))
	must(os.WriteFile("a/unset", nil, 0o644))
	env := []string{"PATH=a:b:/bin:/usr/bin"}
	for program, want := range map[string]struct {
		err  error
		text string
	}{
		"true": {}, "plain": {}, "script": {}, "env": {}, "env-split": {}, "empty": {}, "long": {}, "shadowed": {}, "unset": {},
		"":            {ErrNotFound, ""},
		"missing":     {ErrNotFound, ""},
		"crlf":        {ErrNotFound, `"/bin/sh\r": the script has Windows (CRLF) line endings`},
		"env-crlf":    {ErrNotFound, "CRLF"},
		"orphan":      {ErrNotFound, `bad interpreter "/no/such"`},
		"nested":      {ErrNotFound, `bad interpreter "a/orphan"`},
		"env-missing": {ErrNotFound, `bad interpreter "missing"`},
		"by-dir":      {ErrCannotExecute, `bad interpreter "/bin"`},
		"denied":      {ErrCannotExecute, "permission denied"},
		"./a":         {ErrCannotExecute, "permission denied"},
		"a/plain/x":   {ErrCannotExecute, "not a directory"},
	} {
		err := Check([]string{program}, env)
		if !errors.Is(err, want.err) || err != nil && !strings.Contains(err.Error(), want.text) {
			t.Errorf("%q: got %v, want %v with %q", program, err, want.err, want.text)
		}
		pid, errno := spawn([]string{program}, env, &syscall.SysProcAttr{})
		if works := errno == 0 && wait(pid) == 0; works != (err == nil) {
			t.Errorf("%q: Check says %v, but it works: %t", program, err, works)
		}
	}
}
