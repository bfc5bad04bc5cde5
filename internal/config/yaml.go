package config

import (
	"bytes"
	"errors"
	"io"

	"go.yaml.in/yaml/v3"
)

// A megabyte of YAML can cost gigabytes, through aliases, nesting or the parser's
// report on repeated keys. These limits are far above what settings need.
const (
	maxSigns   = 50_000   // each of them adds a comment, or two nodes at most
	maxWeight  = 64 << 10 // the text of all keys and values, aliases expanded, plus nodeWeight for each
	nodeWeight = 256
)

var (
	errTooComplex   = errors.New("holds far more than settings need")
	errTwoDocuments = errors.New("holds more than one YAML document")
)

// checkYAML refuses what viper could not read in bounded time and memory, or would read only in part.
func checkYAML(content []byte) error {
	signs := 0
	for _, sign := range []byte(",:-?[{#") {
		signs += bytes.Count(content, []byte{sign})
	}
	if signs > maxSigns || bytes.Contains(content, []byte("%TAG ")) { // the parser copies a tag's prefix into each use
		return errTooComplex
	}
	decoder := yaml.NewDecoder(bytes.NewReader(content))
	for first := true; ; first = false {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case spend(maxWeight, &document) < 0:
			return errTooComplex
		case !first && document.Content[0].ShortTag() != "!!null":
			return errTwoDocuments
		}
	}
}

// spend returns what is left of budget after node. It stops once that is negative.
func spend(budget int, node *yaml.Node) int {
	if budget -= nodeWeight + len(node.Value); budget < 0 {
		return budget
	}
	if node.Alias != nil {
		return spend(budget, node.Alias)
	}
	for _, child := range node.Content {
		budget = spend(budget, child)
	}
	return budget
}
