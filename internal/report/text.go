package report

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

// Report is a command's result.
type Report interface {
	WriteText(w io.Writer)
}

// Plain escapes what a terminal would act on, since documents and servers supply much of our text.
func Plain(text string) string {
	var plain strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			plain.WriteRune(r)
		} else {
			plain.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return plain.String()
}

// Count groups digits.
func Count(n int64) string { return humanize.Comma(n) }

// Documents is a count with its noun.
func Documents(n int64) string {
	if n == 1 {
		return "1 document"
	}
	return Count(n) + " documents"
}

// Size is a number of bytes for people.
func Size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

// Duration keeps about two units.
func Duration(d time.Duration) string {
	switch d = max(d, 0); {
	case d >= time.Hour:
		return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
	case d >= 10*time.Second:
		return d.Round(time.Second).String()
	}
	return d.Round(100 * time.Millisecond).String()
}

func seconds(s float64) time.Duration { return time.Duration(min(s, 1e9) * float64(time.Second)) }

type amount struct {
	n    int64
	what string
}

// tally lists the first amount, and the others unless they are zero.
func tally(amounts ...amount) string {
	var parts []string
	for i, a := range amounts {
		if i == 0 || a.n > 0 {
			parts = append(parts, Count(a.n)+" "+a.what)
		}
	}
	return strings.Join(parts, ", ")
}

// table aligns labelled lines.
type table struct {
	w *tabwriter.Writer
}

func newTable(w io.Writer) table { return table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

func (t table) row(label, format string, args ...any) {
	fmt.Fprintf(t.w, "%s\t%s\n", Plain(label), Plain(fmt.Sprintf(format, args...)))
}

func (t table) flush() { t.w.Flush() }

// Message is a result that is one sentence.
type Message struct {
	Type    string `json:"type"`
	Job     string `json:"job,omitempty"`
	Message string `json:"message"`
}

// WriteText implements Report.
func (m Message) WriteText(w io.Writer) { fmt.Fprintln(w, Plain(m.Message)) }
