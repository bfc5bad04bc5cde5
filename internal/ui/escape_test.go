package ui

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"
)

func awkwardText() []string {
	return []string{"", "plain", "größe 日本", "it's $(x) `y` \\n \"z\" *", "\x1b[2J\r\n\t", "\x7f\u009b\u202e\U000e0001", "\xff\xc2", "'\\\x011"}
}

func FuzzEscape(f *testing.F) {
	for _, seed := range awkwardText() {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if got := escape(text); !IsPrintable(got) || IsPrintable(text) && got != text {
			t.Errorf("escape(%q) = %q", text, got)
		}
		var out strings.Builder
		var back string
		if err := PrintJSON(&Console{Stdout: &out}, text); err != nil {
			t.Fatal(err)
		}
		line := strings.TrimSuffix(out.String(), "\n")
		if err := json.Unmarshal([]byte(line), &back); err != nil || !IsPrintable(line) || back != string([]rune(text)) {
			t.Errorf("%q as JSON is %q", text, line)
		}
	})
}

func TestShellReadsWordsBack(t *testing.T) {
	for _, text := range awkwardText() {
		word := ShellWord(text)
		if got, err := exec.Command("bash", "-c", "printf %s "+word).Output(); string(got) != text || err != nil || !IsPrintable(word) {
			t.Errorf("%q is quoted as %q, and read back as %q, %v", text, word, got, err)
		}
	}
}
