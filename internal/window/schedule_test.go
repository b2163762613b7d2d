package window

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"example.com/backfill/internal/zone"
)

func schedule(t *testing.T, zoneName string, texts ...string) Schedule {
	t.Helper()
	location, err := zone.Load(zoneName)
	if err != nil {
		t.Fatal(err)
	}
	s := Schedule{Zone: location}
	for _, text := range texts {
		w, err := Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		s.Windows = append(s.Windows, w)
	}
	return s
}

func at(t *testing.T, text string) time.Time {
	t.Helper()
	instant, err := time.Parse("2006-01-02 15:04 -07", text)
	if err != nil {
		t.Fatal(err)
	}
	return instant
}

func TestAWindowAcrossMidnightBelongsToTheDayOnWhichItOpens(t *testing.T) {
	s := schedule(t, "Asia/Shanghai", "Fri 22:00-03:00")
	// 6 March 2026 is a Friday.
	for now, opens := range map[string]string{
		"2026-03-06 02:00 +08": "2026-03-06 22:00 +08",
		"2026-03-06 22:00 +08": "2026-03-06 22:00 +08",
		"2026-03-06 23:00 +08": "2026-03-06 23:00 +08",
		"2026-03-07 02:59 +08": "2026-03-07 02:59 +08",
		"2026-03-07 03:00 +08": "2026-03-13 22:00 +08",
		"2026-03-06 22:00 +00": "2026-03-13 22:00 +08",
	} {
		if got := s.NextOpening(at(t, now)); !got.Equal(at(t, opens)) || s.OpenAt(at(t, now)) != (now == opens) {
			t.Errorf("at %s it is open: %t, and opens at %s; want %s", now, s.OpenAt(at(t, now)), got, opens)
		}
	}
}

func TestTheClocksOnTheWallDecideWhenTheyChange(t *testing.T) {
	// Berlin goes from 02:00 to 03:00 on 29 March 2026, and from 03:00 back to 02:00 on 25 October.
	const spring, autumn = "2026-03-29 00:00 +01", "2026-10-25 00:00 +02"
	for _, test := range []struct {
		window, from string
		work         time.Duration
		opens, ends  string
		openings     int
	}{
		{"01:00-05:00", spring, 3 * time.Hour, "2026-03-29 01:00 +01", "2026-03-29 05:00 +02", 1},
		{"02:30-05:00", spring, time.Hour, "2026-03-29 03:00 +02", "2026-03-29 04:00 +02", 1},
		{"02:00-03:00", spring, time.Hour, "2026-03-30 02:00 +02", "2026-03-30 03:00 +02", 1},
		{"01:00-02:30", spring, 61 * time.Minute, "2026-03-29 01:00 +01", "2026-03-30 01:01 +02", 2},
		{"01:00-05:00", autumn, 5 * time.Hour, "2026-10-25 01:00 +02", "2026-10-25 05:00 +01", 1},
		{"02:00-03:00", autumn, 2 * time.Hour, "2026-10-25 02:00 +02", "2026-10-25 03:00 +01", 1},
		{"02:30-05:00", autumn, time.Hour, "2026-10-25 02:30 +02", "2026-10-25 03:00 +01", 2},
	} {
		s, from := schedule(t, "Europe/Berlin", test.window), at(t, test.from)
		end, openings := s.Finish(from, test.work)
		if opens := s.NextOpening(from); !opens.Equal(at(t, test.opens)) || !end.Equal(at(t, test.ends)) || openings != test.openings {
			t.Errorf("%+v: it opens at %s, and ends at %s after %d openings", test, opens, end, openings)
		}
	}
}

func TestWithNoWindowsOrWholeDaysItIsAlwaysOpen(t *testing.T) {
	now := at(t, "2026-03-06 02:00 +08")
	for _, s := range []Schedule{{}, schedule(t, "UTC", "00:00-24:00"), schedule(t, "UTC", "06:00-18:00", "18:00-06:00")} {
		end, openings := s.Finish(now, 1000*time.Hour)
		if !s.OpenAt(now) || !s.NextOpening(now).Equal(now) || s.Share() != 1 || end.Sub(now) != 1000*time.Hour || openings != 1 {
			t.Errorf("%s has the share %v, and ends at %s after %d openings", s, s.Share(), end, openings)
		}
	}
}

func TestOverlapsCountOnce(t *testing.T) {
	s := schedule(t, "Asia/Shanghai", "03:00-07:00", "Sat-Sun 22:00-09:00")
	if want := float64(5*4+2*11) / 168; s.Share() != want || s.String() != "03:00-07:00, Sat-Sun 22:00-09:00 (Asia/Shanghai)" {
		t.Errorf("%s has the share %v, not %v", s, s.Share(), want)
	}
}

func TestCenturiesOfWorkAreCountedWithoutWalkingThem(t *testing.T) {
	from := at(t, "2026-03-06 00:00 +00")
	end, openings := schedule(t, "UTC", "03:00-03:01").Finish(from, math.MaxInt64)
	days := int(math.MaxInt64/time.Minute) + 1
	if openings != days || !end.Truncate(time.Hour).Equal(from.AddDate(0, 0, days-1).Add(3*time.Hour)) {
		t.Errorf("it ends at %s after %d openings, not %d", end, openings, days)
	}
}

// openByTheCalendar is the rule said another way: today's window, or the rest of yesterday's.
func openByTheCalendar(s Schedule, t time.Time) bool {
	t = t.In(s.Zone)
	minute := t.Hour()*60 + t.Minute()
	for _, w := range s.Windows {
		if w.days[t.Weekday()] && minute >= w.start && minute < w.start+w.length ||
			w.days[(t.Weekday()+6)%7] && minute+minutesADay < w.start+w.length {
			return true
		}
	}
	return false
}

func TestAnyScheduleAgreesWithAWalkThroughItsMinutes(t *testing.T) {
	random := rand.New(rand.NewPCG(6, 1))
	// Lord Howe moves by half an hour, Santiago at midnight, and Apia left out 30 December 2011.
	starts := [][2]string{{"Europe/Berlin", "2026-03-27"}, {"Europe/Berlin", "2026-10-23"}, {"Australia/Lord_Howe", "2026-04-02"},
		{"America/Santiago", "2026-04-03"}, {"America/Santiago", "2026-09-04"}, {"Pacific/Apia", "2011-12-28"},
		{"America/New_York", "2028-12-29"}, {"+05:45", "2026-01-01"}}
	for round := range 160 {
		start := starts[round%len(starts)]
		s := schedule(t, start[0])
		for range 1 + random.IntN(3) {
			w := Window{start: 15 * random.IntN(96), length: 15 * (1 + random.IntN(95))}
			for range 1 + random.IntN(9) {
				w.days[random.IntN(7)] = true
			}
			if again, err := Parse(w.String()); err != nil || again != w {
				t.Fatalf("%s is read back as %s, %v", w, again, err)
			}
			s.Windows = append(s.Windows, w)
		}
		from := at(t, start[1]+" 00:00 +00").Add(time.Duration(random.IntN(2*minutesADay)) * time.Minute)
		work := time.Duration(1+random.IntN(minutesADay)) * time.Minute

		var opens time.Time
		now, openings, was := from, 0, false
		for left := work; left > 0; now = now.Add(time.Minute) {
			open := openByTheCalendar(s, now)
			if s.OpenAt(now) != open {
				t.Fatalf("%s is open at %s: %t", s, now, !open)
			}
			if open && !was {
				if openings++; openings == 1 {
					opens = now
				}
			}
			if was = open; open {
				left -= time.Minute
			}
		}
		if end, n := s.Finish(from, work); !end.Equal(now) || n != openings || !s.NextOpening(from).Equal(opens) {
			t.Fatalf("%s from %s: opens at %s, and %s ends at %s after %d openings; the walk says %s, %s and %d",
				s, from, s.NextOpening(from), work, end, n, opens, now, openings)
		}
	}
}
