package jobfile

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// The readers in this file take a setting that may be absent. For one that is
// absent or refused they return the fallback, or else the zero value.

var (
	countPattern    = regexp.MustCompile(`^(0|[1-9]\d*(_\d+)*|[1-9]\d{0,2}([, ]\d{3})+)$`)
	fractionPattern = regexp.MustCompile(`^\d*\.\d+$`)
	// 1.500 is one and a half to some, and fifteen hundred to others.
	dottedThousands = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)
	percentPattern  = regexp.MustCompile(`^(\d+(?:\.\d+)?) *%$`)
	sizePattern     = regexp.MustCompile(`(?i)^\d+(\.\d+)? *([kmgtp]i?b?|b)$`)

	separators    = strings.NewReplacer("_", "", ",", "", " ", "")
	durationWords = strings.NewReplacer(" ", "", "seconds", "s", "second", "s", "secs", "s", "sec", "s",
		"minutes", "m", "minute", "m", "mins", "m", "min", "m", "hours", "h", "hour", "h")
)

// word is a scalar's text without the space around it, or "".
func (n *node) word() string {
	if n == nil || n.kind != scalar || n.isNull() {
		return ""
	}
	return strings.TrimSpace(n.text)
}

func (p *parser) text(n *node, want string) string {
	if n.word() == "" {
		p.expected(n, want)
	}
	return n.word()
}

func (p *parser) boolean(n *node, fallback bool) bool {
	switch strings.ToLower(n.word()) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
		return false
	}
	p.expected(n, "true or false")
	return fallback
}

func (p *parser) choice(n *node, choices ...string) string {
	if n == nil {
		return ""
	}
	for _, choice := range choices {
		if n.is(choice) {
			return choice
		}
	}
	p.refuse(n, "%s is %s; %s", n.name, n.describe(), suggest(n.word(), choices))
	return ""
}

func parseCount(text string) (int64, bool) {
	text = strings.TrimSuffix(text, ".0") // as a program that counts in floats writes it
	count, err := strconv.ParseInt(separators.Replace(text), 10, 64)
	return count, err == nil && countPattern.MatchString(text)
}

func (p *parser) count(n *node, least, most int64) int64 {
	count, ok := parseCount(n.word())
	if !ok || count < least || count > most {
		p.expected(n, fmt.Sprintf("a whole number from %s to %s", humanize.Comma(least), humanize.Comma(most)))
		return 0
	}
	return count
}

func (p *parser) rate(n *node) float64 {
	text := n.word()
	if count, ok := parseCount(text); ok && count > 0 {
		return float64(count)
	}
	rate, err := strconv.ParseFloat(text, 64)
	if err != nil || rate <= 0 || !fractionPattern.MatchString(text) || dottedThousands.MatchString(text) {
		p.expected(n, "a number of documents a second above 0, such as 20000 or 0.5")
		return 0
	}
	return rate
}

func (p *parser) number(n *node) float64 {
	text := n.word()
	if count, ok := parseCount(text); ok {
		return float64(count)
	}
	number, err := strconv.ParseFloat(text, 64)
	if err != nil || !floatPattern.MatchString(text) || dottedThousands.MatchString(text) {
		p.expected(n, "a number in the query's own unit, such as 60000 or 0.5")
		return 0
	}
	return number
}

func (p *parser) duration(n *node, least, most, fallback time.Duration) time.Duration {
	d, err := time.ParseDuration(durationWords.Replace(strings.ToLower(n.word())))
	if err != nil || d < least || d > most {
		p.expected(n, fmt.Sprintf("a duration with its unit, from %s to %s", least, most))
		return fallback
	}
	return d
}

// parsePercent returns 15 for "15%", and 0 for what is not a percentage.
func parsePercent(text string) float64 {
	match := percentPattern.FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	percent, _ := strconv.ParseFloat(match[1], 64) // infinite when out of range
	return percent
}

// share reads a percentage as a number up to 1, and `none` as 0.
func (p *parser) share(n *node, fallback float64) float64 {
	if n.is("none") {
		return 0
	}
	if percent := parsePercent(n.word()); percent > 0 && percent <= 100 {
		return percent / 100
	}
	p.expected(n, "a percentage above 0% and up to 100%, or none")
	return fallback
}

// parseSize returns 0 for what is not a size.
func parseSize(text string) int64 {
	size, err := humanize.ParseBytes(text)
	// ParseBytes alone would take a bare number, and read 1,5 GB as 15 GB.
	if err != nil || size > math.MaxInt64 || !sizePattern.MatchString(text) {
		return 0
	}
	return int64(size)
}

// size reads `none` as 0.
func (p *parser) size(n *node, fallback int64) int64 {
	if size := parseSize(n.word()); size > 0 || n.is("none") {
		return size
	}
	p.expected(n, "a size with its unit (300KiB, 4 MB), or none")
	return fallback
}

func (p *parser) floor(n *node, fallback Floor) Floor {
	if n.is("none") {
		return Floor{}
	}
	if percent := parsePercent(n.word()); percent > 0 && percent < 100 {
		return Floor{Percent: percent}
	}
	if size := parseSize(n.word()); size > 0 {
		return Floor{Bytes: size}
	}
	p.expected(n, "a size with its unit (20GiB, 1.5 TB), a percentage between 0% and 100% (15%), or none")
	return fallback
}
