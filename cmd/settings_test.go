package cmd

import (
	"os"
	"strings"
	"testing"

	"github.com/rlock-dev/rlock/internal/config"
)

func TestNoSettingIsAJobVariable(t *testing.T) {
	for _, name := range config.Variables() {
		if isJobVariable(name) {
			t.Errorf("a nested call would read %s as a setting", name)
		}
	}
}

func TestEverySettingIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range config.Variables() {
		if !strings.Contains(string(page), name) || !strings.Contains(newEnvironmentTopic().Long, name) {
			t.Errorf("%s is missing from the docs or the help", name)
		}
	}
}
