package main

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestCommittedFilesAreFresh(t *testing.T) {
	for path, write := range committed(newTree()) {
		var want bytes.Buffer
		must(t, write(&want))
		got, err := os.ReadFile(filepath.Join("../..", path))
		must(t, err)
		if !bytes.Equal(got, want.Bytes()) {
			t.Errorf("%s is stale; run `make generate`", path)
		}
	}
}

func TestManPagesHoldEveryFlagAndTopic(t *testing.T) {
	root, dir := newTree(), t.TempDir()
	must(t, manPages(root, dir).save())
	expect := func(c *cobra.Command, text string) {
		zipped, err := os.ReadFile(filepath.Join(dir, pageName(c)+".1.gz"))
		must(t, err)
		reader, err := gzip.NewReader(bytes.NewReader(zipped))
		must(t, err)
		page, err := io.ReadAll(reader)
		must(t, err)
		if !strings.Contains(string(page), text) {
			t.Errorf("%s(1) lacks %q", pageName(c), text)
		}
	}
	for _, c := range slices.Concat([]*cobra.Command{root}, root.Commands()) {
		if !c.Runnable() {
			expect(root, roff(c.Long))
			continue
		}
		c.LocalFlags().VisitAll(func(f *pflag.Flag) {
			if value, meaning := pflag.UnquoteUsage(f); f.Name != "help" && f.Name != "version" && !f.Hidden {
				expect(c, escape(strings.TrimSpace("--"+f.Name+" "+value))+"\\fR\n"+escape(meaning))
			}
		})
	}
}

func TestHelpTextIsNotReadAsMarkup(t *testing.T) {
	const text = "./job -E '*' <a>\n\n    a\\n  b\n      c"
	if got, want := markdown(text), "./job -E '\\*' \\<a>\n\n```text\na\\n  b\n  c\n```"; got != want {
		t.Errorf("Markdown: got %q, want %q", got, want)
	}
	if got, want := roff(text), `\&./job \-E \(aq*\(aq <a>`+"\n\n.nf\na\\en  b\n  c\n.fi"; got != want {
		t.Errorf("roff: got %q, want %q", got, want)
	}
}
