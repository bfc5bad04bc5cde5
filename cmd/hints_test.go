package cmd

import "testing"

func TestWithoutPasswords(t *testing.T) {
	for url, want := range map[string]string{
		"host:1":                    "host:1",
		"redis://:pw@host/2":        "redis://host/2",
		"rediss://me:p@w:d@[::1]":   "rediss://me@[::1]",
		"unix://me:pw@/a.sock?db=1": "unix://me@/a.sock?db=1",
		"unix:///run/a@b.sock":      "unix:///run/a@b.sock",
		"redis+sentinel://:pw@a,b/m?sentinel%5Fpassword=pw&sentinel_username=u": "redis+sentinel://a,b/m?sentinel_username=u",
	} {
		if got := withoutPasswords(url); got != want {
			t.Errorf("%s became %s; want %s", url, got, want)
		}
	}
}
