package console

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/mattn/go-runewidth"

	"example.com/backfill/internal/report"
)

const (
	// LineEvery is how often a pipe gets a status line.
	LineEvery   = 10 * time.Second
	redrawEvery = 200 * time.Millisecond
	barWidth    = 24
)

// Every calls do at intervals until stop is called. do does not run after stop has returned.
func Every(interval time.Duration, do func()) (stop func()) {
	done := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		ticker := time.NewTicker(interval)
		defer ticker.Stop()
		for {
			select {
			case <-ticker.C:
				do()
			case <-done:
				return
			}
		}
	})
	return func() {
		close(done)
		running.Wait()
	}
}

// ShowProgress draws a bar on a terminal, and elsewhere prints a line now and then.
func (c *Console) ShowProgress(status func() report.Status) (stop func()) {
	if !c.terminal {
		return Every(LineEvery, func() { fmt.Fprintf(c, "time=%s %s\n", time.Now().Format(time.RFC3339), status().Line()) })
	}
	stopDrawing := Every(redrawEvery, func() { c.setFooter(footer(status(), c.width())) })
	return func() {
		stopDrawing()
		c.setFooter(nil)
	}
}

func footer(s report.Status, width int) []string {
	if s.Phase == "" {
		return nil
	}
	filled := int(s.Percent) * barWidth / 100
	bar := fmt.Sprintf("%-8s %s%s %3d%%", s.Phase, strings.Repeat("█", filled), strings.Repeat("░", barWidth-filled), int(s.Percent))
	if s.Done < s.Total {
		bar += fmt.Sprintf("  %s/s  ETA %s", report.Count(int64(s.Rate)), s.ETA())
	}
	lines := []string{bar, fmt.Sprintf("%-8s %s of %s: %s", "", report.Count(s.Done), report.Count(s.Total), s.Tally())}
	if s.Detail != "" {
		lines = append(lines, fmt.Sprintf("%-8s %s", "", report.Plain(s.Detail)))
	}
	for _, hold := range s.Holds[:min(len(s.Holds), 3)] {
		lines = append(lines, wrap(fmt.Sprintf("held     by %s: %s", hold.Guard, report.Plain(hold.Reason)), width)...)
	}
	return lines
}

// wrap breaks text between words, indenting like the footer's other lines.
func wrap(text string, width int) []string {
	lines := []string{""}
	for word := range strings.SplitAfterSeq(text, " ") {
		if last := lines[len(lines)-1]; runewidth.StringWidth(last+word) > width && strings.TrimSpace(last) != "" {
			lines = append(lines, strings.Repeat(" ", 9))
		}
		lines[len(lines)-1] += word
	}
	return lines
}
