package window

import (
	"strings"
	"testing"
)

func TestWindowsAreReadAsPeopleTypeThem(t *testing.T) {
	for typed, want := range map[string]string{
		"03:00-07:00":                      "03:00-07:00",
		"Sat-Sun 22:00-09:00":              "Sat-Sun 22:00-09:00",
		"Mon,Wed-Fri 3:00-7:00":            "Mon,Wed-Fri 03:00-07:00",
		"  FRIDAY\t22:00 – 03:00 ":         "Fri 22:00-03:00",
		"tues , Thurs. 3:00—7:30":          "Tue,Thu 03:00-07:30",
		"Monday to Friday: 03:00 to 07:00": "Mon-Fri 03:00-07:00",
		"Saturdays, Sundays 00:00-24:00":   "Sat-Sun 00:00-24:00",
		"Fri - Mon 22:00-00:00":            "Mon,Fri-Sun 22:00-24:00",
		"Sun-Sat 03:00:00-07:00:00":        "03:00-07:00",
		"Mon，Tue\u00a003：00～07：00":         "Mon-Tue 03:00-07:00",
		"24:00-03:00":                      "00:00-03:00",
		"10pm-6:30 AM":                     "22:00-06:30",
		"Sat 12am-12pm":                    "Sat 00:00-12:00",
		"Wed,Wed,Tue-Thu Sun 23:59-00:01":  "Tue-Thu,Sun 23:59-00:01",
	} {
		if got, err := Parse(typed); err != nil || got.String() != want {
			t.Errorf("%q gave %q, %v; want %q", typed, got, err, want)
		}
	}
}

func TestADoubtfulWindowIsRefusedWithItsFix(t *testing.T) {
	for typed, fix := range map[string]string{
		"":                         `write it like "03:00-07:00"`,
		"sat-sun":                  `"Sat-Sun 00:00-24:00"`,
		"03:00":                    "a time to shut",
		"03:00-":                   "a time to shut",
		"3-7":                      "such as 03:00",
		"3:00-7:00pm":              "put it on both",
		"03:00-03:00":              "00:00-24:00",
		"00:00-00:00":              "00:00-24:00",
		"24:00-00:00":              "00:00-24:00",
		"Fri 24:00-03:00":          "name the day that begins then",
		"Fri 22:00-Sat 03:00":      "only the days on which it opens",
		"22:00-25:00":              "00:00 to 24:00",
		"22:00-24:01":              "00:00 to 24:00",
		"03:60-07:00":              "00:00 to 24:00",
		"13pm-3am":                 "no clock shows",
		"03:00:30-07:00":           "where a time belongs",
		"T 03:00-07:00":            "use Mon, Tue",
		"weekends 03:00-07:00":     "use Mon, Tue",
		"Mon- 03:00-07:00":         "use Mon, Tue",
		"Mon-Mon 03:00-07:00":      "name the day once",
		"03:00-07:00 UTC":          "pace.timezone",
		"03:00-07:00 Mon":          "the days first",
		"03:00-07:00, 22:00-23:00": "an entry of its own",
	} {
		if got, err := Parse(typed); err == nil || !strings.Contains(err.Error(), fix) || !strings.Contains(err.Error(), typed) {
			t.Errorf("%q gave %q, %v; want an error with %q", typed, got, err, fix)
		}
	}
}
