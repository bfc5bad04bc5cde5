package cmd

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/viper"
)

const (
	variableConfig = "RLOCK_CONFIG"
	maxFileBytes   = 1 << 20
)

// readConfigFiles returns the settings of each file, weakest first.
func (a *app) readConfigFiles(named string) ([]choices, error) {
	paths := []string{cmp.Or(named, os.Getenv(variableConfig))}
	if paths[0] == "" {
		paths = a.usualConfigFiles()
	}
	var sources []choices
	for _, path := range paths {
		content, err := readSmallFile(path)
		if err != nil {
			return nil, usagef("cannot read the config file %s: %v", path, err).
				hint("name another with --config, or none with --config %s", os.DevNull)
		}
		source, err := parseConfig(path, content)
		if err != nil {
			return nil, err
		}
		sources = append(sources, source)
	}
	return sources, nil
}

// usualConfigFiles returns those that exist. One that we may not read is an
// error, since without its prefix or server we would take some other lock.
func (a *app) usualConfigFiles() (paths []string) {
	if _, err := os.Lstat(a.systemConfig); !errors.Is(err, fs.ErrNotExist) {
		paths = append(paths, a.systemConfig)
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

func parseConfig(path string, content []byte) (choices, error) {
	file := viper.New()
	file.SetConfigType("yaml")
	if err := file.ReadConfig(bytes.NewReader(content)); err != nil {
		return nil, syntaxError(path, err)
	}
	source, settings := choices{}, allSettings()
	for _, nested := range slices.Sorted(slices.Values(file.AllKeys())) {
		key, _, _ := strings.Cut(nested, ".")
		i := slices.IndexFunc(settings, func(s setting) bool { return s.key == key })
		if i < 0 {
			return nil, unknownKey(path, nested)
		}
		origin := fmt.Sprintf("%q in %s", key, path)
		values, err := settings[i].fromYAML(file.Get(key))
		if err != nil {
			return nil, usagef("%s %v", origin, err)
		}
		if settings[i].kind == kindPath && values[0] != "" && !filepath.IsAbs(values[0]) {
			values[0] = filepath.Join(filepath.Dir(path), values[0])
		}
		if err := source.add(settings[i], origin, values...); err != nil {
			return nil, err
		}
	}
	return source, nil
}

// syntaxError keeps only the line's number, since the parser may quote a password.
func syntaxError(path string, err error) error {
	where := path
	if line := regexp.MustCompile(`line \d+`).FindString(err.Error()); line != "" {
		where += ", near " + line + ","
	}
	return usagef("the config file %s is not valid YAML", where).
		hint(`write each key once, as in redis: "redis://HOST:6379", with no tabs, in UTF-8`)
}

func unknownKey(path, key string) error {
	var known []string
	for _, s := range allSettings() {
		known = append(known, s.key)
	}
	p := usagef("unknown key%s in %s", mention("", key), path)
	if similar := closest(key, known); similar != "" {
		return p.hint("did you mean %q?", similar)
	}
	return p.hint("the keys are %s; all else is a flag of its command", strings.Join(known, ", "))
}

// fromYAML returns a value as text. Text must be a string already: YAML has turned 0123 into 83 by now.
func (s setting) fromYAML(value any) ([]string, error) {
	switch value := value.(type) {
	case string:
		return []string{value}, nil
	case nil:
		return nil, errors.New("has no value")
	case []any:
		if s.kind != kindURLs || len(value) == 0 {
			break
		}
		var urls []string
		for _, item := range value {
			url, err := s.fromYAML(item)
			if err != nil {
				return nil, err
			}
			urls = append(urls, url...)
		}
		return urls, nil
	}
	if s.kind == kindSwitch || s.kind == kindNumber || s.kind == kindDuration {
		return []string{fmt.Sprint(value)}, nil
	}
	return nil, errors.New("must be text: put it in quotes")
}

// readSmallFile leaves the path out of its errors.
func readSmallFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, withoutPath(err)
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, withoutPath(err)
	}
	if len(content) > maxFileBytes {
		return nil, errors.New("it is larger than 1 MiB")
	}
	return content, nil
}

// readLine returns the one line of a file, whatever an editor has put around it.
func readLine(path string) (string, error) {
	content, err := readSmallFile(path)
	if err != nil {
		return "", err
	}
	line := strings.Trim(strings.TrimPrefix(string(content), "\ufeff"), "\r\n")
	if strings.ContainsAny(line, "\r\n\x00") {
		return "", errors.New("it must hold one line of text")
	}
	return line, nil
}
