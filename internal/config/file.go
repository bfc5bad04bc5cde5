package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/viper"

	"github.com/rlock-dev/rlock/internal/textfile"
	"github.com/rlock-dev/rlock/internal/ui"
)

const hintYAML = `write each key once, as in redis: "redis://HOST:6379", with no tabs or non-breaking spaces, in UTF-8`

// readFiles returns the settings of each file, weakest first.
func readFiles(named, systemFile string) ([]layer, error) {
	paths := []string{cmp.Or(named, os.Getenv(variableConfig))}
	if paths[0] == "" {
		paths = usualFiles(systemFile)
	}
	var layers []layer
	for _, path := range paths {
		content, err := textfile.Read(path)
		if err != nil {
			return nil, ui.Usagef("cannot read the config file %s: %v", path, err).
				Hint("name another with --config, or none with --config %s", os.DevNull)
		}
		found, err := parseFile(path, content)
		if err != nil {
			return nil, err
		}
		layers = append(layers, found)
	}
	return layers, nil
}

// usualFiles returns those that exist. One that we may not read is an
// error, since without its prefix or server we would take some other lock.
func usualFiles(systemFile string) (paths []string) {
	if _, err := os.Lstat(systemFile); !errors.Is(err, fs.ErrNotExist) {
		paths = append(paths, systemFile)
	}
	// cron may give us no HOME, and su that of someone else, which we cannot enter.
	if dir, err := os.UserConfigDir(); err == nil && filepath.IsAbs(dir) {
		path := filepath.Join(dir, "rlock", "config.yaml")
		if _, err := os.Lstat(path); err == nil {
			paths = append(paths, path)
		}
	}
	return paths
}

func parseFile(path string, content []byte) (layer, error) {
	if err := checkYAML(content); errors.Is(err, errTooComplex) || errors.Is(err, errTwoDocuments) {
		return nil, ui.Usagef("the config file %s %v", path, err).Hint(hintYAML)
	} else if err != nil {
		return nil, syntaxError(path, err)
	}
	file := viper.New()
	file.SetConfigType("yaml")
	if err := file.ReadConfig(bytes.NewReader(content)); err != nil {
		return nil, syntaxError(path, err)
	}
	found, known := layer{}, allFields()
	for _, nested := range slices.Sorted(slices.Values(file.AllKeys())) {
		key, _, _ := strings.Cut(nested, ".")
		i := slices.IndexFunc(known, func(f field) bool { return f.key == key })
		if i < 0 {
			return nil, unknownKey(path, nested)
		}
		origin := fmt.Sprintf("%q in %s", key, path)
		values, err := known[i].fromYAML(file.Get(key))
		if err != nil {
			return nil, ui.Usagef("%s %v", origin, err)
		}
		if known[i].kind == kindPath && values[0] != "" && !filepath.IsAbs(values[0]) {
			values[0] = filepath.Join(filepath.Dir(path), values[0])
		}
		if err := found.add(known[i], origin, values...); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// syntaxError keeps only the line's number, since the parser may quote a password.
func syntaxError(path string, err error) error {
	where := path
	if line := regexp.MustCompile(`line \d+`).FindString(err.Error()); line != "" {
		where += ", near " + line + ","
	}
	return ui.Usagef("the config file %s is not valid YAML", where).
		Hint(hintYAML)
}

func unknownKey(path, key string) error {
	var known []string
	for _, f := range allFields() {
		known = append(known, f.key)
	}
	p := ui.Usagef("unknown key%s in %s", ui.Mention("", key), path)
	if similar := ui.Closest(key, known); similar != "" {
		return p.Hint("did you mean %q?", similar)
	}
	return p.Hint("the keys are %s; all else is a flag of its command", strings.Join(known, ", "))
}

// fromYAML returns a value as text. Text must be a string already: YAML has turned 0123 into 83 by now.
func (f field) fromYAML(value any) ([]string, error) {
	switch value := value.(type) {
	case string:
		if f.kind == kindSecret { // a block scalar ends in a newline
			value = f.tidy(value)
		}
		return []string{value}, nil
	case nil:
		return nil, errors.New("has no value")
	case []any:
		if f.kind != kindURLs || len(value) == 0 {
			break
		}
		var urls []string
		for _, item := range value {
			url, err := f.fromYAML(item)
			if err != nil {
				return nil, err
			}
			urls = append(urls, url...)
		}
		return urls, nil
	}
	if f.kind == kindSwitch || f.kind == kindNumber || f.kind == kindDuration {
		return []string{fmt.Sprint(value)}, nil
	}
	return nil, errors.New("must be text: put it in quotes")
}
