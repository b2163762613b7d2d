// Package console is the program's standard error: log lines, questions and progress.
package console

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
)

// Console writes lines, and on a terminal keeps a footer below them.
type Console struct {
	in, out  *os.File
	terminal bool

	mu     sync.Mutex
	footer []string
}

// New uses out as a terminal if it is one that can move its cursor.
func New(in, out *os.File) *Console {
	return &Console{in: in, out: out, terminal: term.IsTerminal(int(out.Fd())) && os.Getenv("TERM") != "dumb"}
}

// Logger logs through the console.
func (c *Console) Logger() *slog.Logger {
	layout := time.RFC3339
	if c.terminal {
		layout = time.TimeOnly
	}
	return slog.New(slog.NewTextHandler(c, &slog.HandlerOptions{ReplaceAttr: func(groups []string, attr slog.Attr) slog.Attr {
		if attr.Key == slog.TimeKey && groups == nil {
			attr.Value = slog.StringValue(attr.Value.Time().Format(layout))
		}
		return attr
	}}))
}

// Write puts whole lines above the footer.
func (c *Console) Write(lines []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(lines), c.redraw(string(lines), c.footer)
}

func (c *Console) setFooter(footer []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = c.redraw("", footer) // progress is not worth stopping a job for
}

// redraw is one write, so that the footer does not flicker.
func (c *Console) redraw(lines string, footer []string) error {
	var out strings.Builder
	if len(c.footer) > 0 {
		fmt.Fprintf(&out, "\r\x1b[%dA\x1b[J", len(c.footer))
	}
	out.WriteString(lines)
	for _, line := range footer {
		// A line that wrapped could not be erased.
		out.WriteString(runewidth.Truncate(line, c.width(), "…") + "\n")
	}
	c.footer = footer
	_, err := io.WriteString(c.out, out.String())
	return err
}

func (c *Console) width() int {
	if width, _, err := term.GetSize(int(c.out.Fd())); err == nil && width > 1 {
		return width - 1
	}
	return 79
}

// CanAsk reports whether somebody is there to answer.
func (c *Console) CanAsk() bool { return term.IsTerminal(int(c.in.Fd())) }

// Ask reports whether the answer is yes.
func (c *Console) Ask(ctx context.Context, question string) (bool, error) {
	fmt.Fprintf(c.out, "%s [y/N] ", question)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(c.in).ReadString('\n') // the end of input is a no
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case word := <-answer:
		return word == "y" || word == "yes", nil
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
}
