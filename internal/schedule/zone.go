package schedule

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
	_ "time/tzdata" // a container may have no zone files
)

// LoadZone returns the time zone with a name such as Europe/Berlin or UTC.
func LoadZone(name string) (*time.Location, error) {
	zone, err := time.LoadLocation(name)
	if err != nil || name == "" || name == "Local" {
		return nil, fmt.Errorf("unknown time zone %q: give a name such as Europe/Berlin, America/New_York or UTC", name)
	}
	return zone, nil
}

// LocalZone returns this process's time zone. It fails if TZ names none, where time.Local would quietly be UTC.
func LocalZone() (*time.Location, error) {
	zone, err := zoneOfTZ(strings.TrimPrefix(os.Getenv("TZ"), ":"))
	if err != nil {
		return nil, fmt.Errorf("the variable TZ: %w", err)
	}
	return zone, nil
}

func zoneOfTZ(name string) (*time.Location, error) {
	switch {
	case name == "" || name == "/etc/localtime": // the machine's zone, which is UTC if it has none
		return time.Local, nil
	case !filepath.IsAbs(name):
		return LoadZone(name)
	}
	data, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	return time.LoadLocationFromTZData(name, data)
}
