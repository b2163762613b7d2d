package zone

import (
	"strings"
	"testing"
	"time"
)

func TestLoadGivesCanonicalNameAndCurrentRules(t *testing.T) {
	at := time.Date(2025, 6, 1, 12, 0, 0, 0, time.UTC)
	for name, want := range map[string]string{
		"America/Asuncion": "America/Asuncion -03:00", // -04:00 under rules from before 2025
		"asia/SHANGHAI":    "Asia/Shanghai +08:00",
		"utc":              "UTC +00:00",
		"+08:00":           "+08:00 +08:00",
		"+08":              "+08:00 +08:00",
		"-0330":            "-03:30 -03:30",
	} {
		loc, err := Load(name)
		if err != nil {
			t.Fatal(err)
		}
		if got := loc.String() + at.In(loc).Format(" -07:00"); got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
}

func TestLoadRefusesWithAFix(t *testing.T) {
	for name, want := range map[string]string{
		"":             "is empty",
		"Local":        "differs from machine to machine",
		"Asia/Shangai": `did you mean "Asia/Shanghai"?`,
		"New York":     `did you mean "America/New_York"?`,
		"GMT+8":        "an offset such as +08:00",
		"+25:00":       "from -14:00 to +14:00",
		"Asia":         "unknown time zone",
	} {
		if _, err := Load(name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Load(%q) = %v, want %q", name, err, want)
		}
	}
}
