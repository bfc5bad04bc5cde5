package main

import (
	_ "embed"
	"strings"
	"text/template"
)

//go:embed reference.md.tmpl
var referenceText string

var reference = template.Must(template.New("reference").Funcs(template.FuncMap{
	"options":  options,
	"unindent": unindent,
	"markdown": markdown,
}).Parse(referenceText))

var markdownSigns = strings.NewReplacer(`\`, `\\`, "*", `\*`, "<", `\<`, "|", `\|`, "~", `\~`, "`", "\\`")

// markdown keeps the prose of a help text from being read as markup.
func markdown(text string) string {
	return reformat(text, markdownSigns.Replace, func(table string) string { return "```text\n" + table + "\n```" })
}
