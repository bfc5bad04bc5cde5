package main

import (
	"compress/gzip"
	_ "embed"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/spf13/cobra"
)

//go:embed man.tmpl
var manText string

var man = template.Must(template.New("man").Funcs(template.FuncMap{
	"options":  options,
	"page":     pageName,
	"upper":    strings.ToUpper,
	"escape":   escape,
	"table":    roffTable,
	"roff":     roff,
	"unindent": unindent,
}).Parse(manText))

// manPages has a page for each command. The root's page also holds the help topics.
func manPages(root *cobra.Command, dir string) files {
	pages := files{}
	for _, c := range append([]*cobra.Command{root}, root.Commands()...) {
		if c.Runnable() {
			pages[filepath.Join(dir, pageName(c)+".1.gz")] = func(w io.Writer) error {
				zipped := gzip.NewWriter(w)
				return errors.Join(man.Execute(zipped, c), zipped.Close())
			}
		}
	}
	return pages
}

func pageName(c *cobra.Command) string { return strings.ReplaceAll(c.CommandPath(), " ", "-") }

// Left alone, these signs start a request or become typographic ones, which a shell does not accept.
var escape = strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, ".", `\&.`).Replace

func roff(text string) string { return reformat(text, escape, roffTable) }

func roffTable(text string) string { return ".nf\n" + escape(text) + "\n.fi" }
