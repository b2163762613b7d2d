// Package window says when a job may write: on which days of the week, and
// between which times on the clocks of a named zone. It reads no clock itself.
package window

import (
	"fmt"
	"strings"
	"time"
)

const (
	minutesADay  = 24 * 60
	minutesAWeek = 7 * minutesADay
)

// Window is a span of the day on some days of the week. One that crosses
// midnight belongs to the day on which it opens: "Fri 22:00-03:00" ends on
// Saturday. Parse makes one.
type Window struct {
	days   week
	start  int // minutes after midnight
	length int // minutes, a day's at most
}

// week is a set of days, indexed by time.Weekday.
type week [7]bool

var everyDay = week{true, true, true, true, true, true, true}

// covers reports whether the window is open that many minutes after Sunday 00:00.
func (w Window) covers(minute int) bool {
	sinceStart := (minute - w.start + minutesAWeek) % minutesAWeek
	return w.days[sinceStart/minutesADay] && sinceStart%minutesADay < w.length
}

// String gives the window in a form that Parse reads.
func (w Window) String() string {
	end := w.start + w.length
	if end > minutesADay {
		end -= minutesADay
	}
	span := clock(w.start) + "-" + clock(end)
	if w.days == everyDay {
		return span
	}
	return w.days.String() + " " + span
}

func clock(minutes int) string { return fmt.Sprintf("%02d:%02d", minutes/60, minutes%60) }

// String lists the days from Monday on, with neighbours as a range.
func (w week) String() string {
	name := func(day int) string { return time.Weekday(day % 7).String()[:3] }
	var runs []string
	for day := 1; day <= 7; day++ {
		if !w[day%7] {
			continue
		}
		first := day
		for day < 7 && w[(day+1)%7] {
			day++
		}
		if day == first {
			runs = append(runs, name(day))
		} else {
			runs = append(runs, name(first)+"-"+name(day))
		}
	}
	return strings.Join(runs, ",")
}
