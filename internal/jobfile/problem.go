package jobfile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Problem is one fault in a job file. Line and Column count from 1.
type Problem struct {
	File    string `json:"file"`
	Line    int    `json:"line"`
	Column  int    `json:"column"`
	Message string `json:"message"`
}

// Error is what Load returns for a file that it could read but not accept.
type Error struct {
	Problems []Problem // in the file's order
}

func (e *Error) Error() string {
	lines := make([]string, len(e.Problems))
	for i, p := range e.Problems {
		lines[i] = fmt.Sprintf("%s:%d:%d: %s", p.File, p.Line, p.Column, p.Message)
	}
	return strings.Join(lines, "\n")
}

type position struct{ line, column int }

var startOfFile = position{1, 1}

func (p *parser) problemAt(at position, format string, args ...any) {
	p.problems = append(p.problems, Problem{p.file, at.line, at.column, fmt.Sprintf(format, args...)})
}

// refuse reports a node's first problem; any later one would only follow from it.
// An absent node has none.
func (p *parser) refuse(n *node, format string, args ...any) {
	if n != nil && !n.refused {
		n.refused = true
		p.problemAt(n.position, format, args...)
	}
}

// expected refuses a setting by saying what it is and what it should be.
func (p *parser) expected(n *node, want string) {
	if n == nil {
		return
	}
	if n.kind == scalar && strings.Contains(n.text, "${") {
		want += " (variables work only in connection settings, such as uri, brokers, topic and url)"
	}
	p.refuse(n, "%s is %s; write %s", n.name, n.describe(), want)
}

func (p *parser) err() error {
	if len(p.problems) == 0 {
		return nil
	}
	slices.SortStableFunc(p.problems, func(a, b Problem) int {
		return cmp.Or(a.Line-b.Line, a.Column-b.Column)
	})
	// An anchored value is checked once for each of its aliases.
	return &Error{slices.Compact(p.problems)}
}

// quote shows a user's text in a message. One slip can put the URI in any
// position, so whatever could be its credentials is left out.
func quote(text string) string {
	const longest = 60
	if scheme, _, isURI := strings.Cut(text, "://"); isURI {
		text = scheme + "://..."
	}
	if at := strings.LastIndex(text, "@"); at > 0 {
		text = "..." + text[at:]
	}
	if runes := []rune(text); len(runes) > longest {
		text = string(runes[:longest]) + "..."
	}
	return strconv.Quote(text)
}

// nearest returns the choice that word is probably a misspelling of, or "".
func nearest(word string, choices []string) string {
	const longest = 64
	if len(word) > longest {
		return ""
	}
	plain := strings.NewReplacer("_", "", "-", "", " ", "")
	word = plain.Replace(strings.ToLower(word))
	best, bound := "", min(len(word)/2, 2)+1
	for _, choice := range choices {
		if d := levenshtein.ComputeDistance(word, plain.Replace(strings.ToLower(choice))); d < bound {
			best, bound = choice, d
		}
	}
	return best
}

// suggest ends a message about an unknown word.
func suggest(word string, choices []string) string {
	if guess := nearest(word, choices); guess != "" {
		return fmt.Sprintf("did you mean %q?", guess)
	}
	return "use one of " + strings.Join(choices, ", ")
}
