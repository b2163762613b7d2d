package jobfile

import (
	"regexp"
	"slices"
	"strings"
	"time"
)

func (p *parser) purge(b *block) *Purge {
	b.needOneOf("add `older_than: 2y`, or `before: 2024-01-01T00:00:00Z`", "older_than", "before")
	b.needOneOf("add `archive: ./archive` to keep a copy of what is deleted, or `archive: none` to delete it for good", "archive")
	olderThan, before := b.get("older_than"), b.get("before")
	if olderThan != nil && before != nil {
		p.refuse(b.find("before").key, "purge has both older_than and before; keep one")
	}
	purge := &Purge{OlderThan: p.age(olderThan), Before: p.pastInstant(before), Archive: p.archive(b.get("archive"))}
	if p.engine == MySQL {
		purge.By = p.column(b.need("by", "COLUMN"))
		purge.SourceZone = p.zone(b.get("source_timezone"))
		return purge
	}
	b.needOneOf("add `by: _id` for the time in the ObjectId, or the path of a date field", "by")
	b.notOffered("source_timezone", datesAreInstants)
	purge.By = p.fieldPath(b.get("by"))
	return purge
}

// switchWords would otherwise name a directory, which is not what anyone means by them.
var switchWords = []string{"true", "false", "yes", "no", "on", "off"}

func (p *parser) archive(n *node) string {
	if n == nil || n.is("none") {
		return ""
	}
	if n.word() == "" || slices.ContainsFunc(switchWords, n.is) {
		p.expected(n, "a directory such as ./archive, or none to delete without a copy")
	}
	return p.outputPath(n)
}

// The parts are the date, the hours and minutes, the seconds, their fraction, and the zone.
var instantPattern = regexp.MustCompile(`^(\d{4}-\d\d-\d\d)(?:(?:T| +)(\d\d:\d\d)(?:(:\d\d)(\.\d+)?)?)? *(Z|UTC|[-+]\d\d(?::?\d\d)?)?$`)

const wantInstant = "an instant with its zone, such as 2024-01-01T00:00:00Z or 2024-01-01T00:00:00+08:00"

func (p *parser) pastInstant(n *node) time.Time {
	if n != nil && len(n.entries) == 1 && n.entries[0].key.text == "$date" {
		n.entries[0].value.name = n.name
		n = n.entries[0].value
	}
	instant := p.instant(n)
	if instant.After(time.Now()) {
		p.refuse(n, "%s is %s, which is in the future, so the newest data would go too; write an instant that has passed", n.name, n.describe())
	}
	return instant
}

func (p *parser) instant(n *node) time.Time {
	match := instantPattern.FindStringSubmatch(strings.ToUpper(n.word()))
	if match == nil {
		p.expected(n, wantInstant)
		return time.Time{}
	}
	clock := match[2] + match[3]
	local := match[1] + "T" + clock + "00:00:00"[len(clock):]
	offset := strings.Replace(match[5], "UTC", "Z", 1)
	if offset == "" {
		p.refuse(n, "%s is %s, which is another instant in each time zone; write %sZ for UTC, or your offset, as in %[3]s+08:00",
			n.name, n.describe(), local)
	}
	if strings.Trim(match[4], ".0") != "" {
		p.expected(n, "whole seconds, as a cutoff is no finer")
	}
	for _, layout := range []string{"Z07:00", "Z0700", "Z07"} {
		// Year 1 would be the zero Time, and MySQL's dates start in 1000.
		if instant, err := time.Parse("2006-01-02T15:04:05"+layout, local+offset); err == nil && instant.Year() >= 1000 {
			return instant.UTC()
		}
	}
	p.expected(n, "a date and time that exist, as year-month-day, such as 2024-01-31T00:00:00Z")
	return time.Time{}
}
