package jobfile

import (
	_ "embed"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
)

// maxListed bounds the lists whose members are compared in pairs.
const maxListed = 1000

const indexOnly = "in a job that only builds indexes"

//go:embed starter.yaml
var starter string

// Starter returns a commented job to start from. It loads once MONGODB_URI is set.
func Starter() string { return starter }

// Options says what this binary can do beyond the built-in field kinds.
type Options struct {
	// GoFuncs maps the name of each Go transform to the paths that it reads.
	GoFuncs map[string][]string
}

// Load reads and checks a job file. For a file that it can read but not accept, the error is an *Error.
func Load(path string, opts Options) (*Job, error) {
	data, err := readLimited(path)
	if err != nil {
		return nil, fmt.Errorf("read the job file: %w", err)
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("find the job file's directory: %w", err)
	}
	p := parser{file: path, dir: dir, opts: opts}
	return p.parse(data)
}

// readLimited reads one byte past the limit, which is enough to tell that a file is too large.
func readLimited(path string) ([]byte, error) {
	file, err := os.Open(filepath.Clean(path))
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, maxFileBytes+1))
}

// parser collects problems as it goes, so that one run reports them all.
type parser struct {
	file, dir string
	opts      Options
	blocks    []*block
	problems  []Problem
}

func (p *parser) parse(data []byte) (*Job, error) {
	root := p.root(data)
	if root == nil {
		return nil, p.err()
	}
	job := p.job(p.block(root))
	for _, b := range p.blocks {
		b.close()
	}
	if err := p.err(); err != nil {
		return nil, err
	}
	return job, nil
}

func (p *parser) root(data []byte) *node {
	text, ok := p.decode(data)
	if !ok {
		return nil
	}
	doc := p.document(text)
	if doc == nil {
		return nil
	}
	root := p.tree(doc)
	if root != nil && root.kind != mapping {
		p.problemAt(root.position, "a job file is a block of `key: value` lines, and its comments start with #; `backfill init` prints one to start from")
		return nil
	}
	return root
}

func (p *parser) job(b *block) *Job {
	b.unsupported("purge", "sync")
	b.needOneOf("a job needs `update`, `indexes` or both", "update", "indexes", "purge", "sync")
	if version := b.need("version", "1"); !version.is("1") && !version.is("1.0") {
		p.expected(version, "1, the only version that this program reads")
	}
	// Judged by what is there, so that a misspelt `update` does not make other settings look idle.
	onlyIndexes := b.has("indexes") && !b.mentions("update")

	job := &Job{Name: p.name(b.need("name", "my-job"))}
	source := p.block(b.need("source", "{ uri: ..., database: ..., collection: ... }"))
	job.Source = p.source(source, onlyIndexes)
	job.State = p.state(p.block(b.get("state")), job.Source.Database, source.get("database"))
	if update := b.get("update"); update != nil {
		job.Update = p.update(p.block(update), job, source.get("filter"))
		b.needOneOf(kafkaFix, "guards")
	}
	job.Indexes = p.indexes(b.get("indexes"), onlyIndexes)
	job.Guards = p.guards(b.get("guards"), job.Update != nil, onlyIndexes)
	job.Pace = p.pace(p.block(b.get("pace")), onlyIndexes)
	return job
}

var namePattern = regexp.MustCompile(`^[\w.-]{1,64}$`)

func (p *parser) name(n *node) string {
	if !namePattern.MatchString(n.word()) {
		p.expected(n, "1 to 64 ASCII letters, digits, dots, underscores or hyphens")
		return ""
	}
	return n.word()
}

func (p *parser) pace(b *block, onlyIndexes bool) Pace {
	b.unsupported("windows", "timezone")
	if onlyIndexes {
		b.noEffect(indexOnly, "max_rate", "batch_size", "workers")
	}
	return Pace{
		MaxRate:   p.rate(b.get("max_rate")),
		BatchSize: int(p.count(b.get("batch_size"), 1, 100_000)),
		Workers:   int(p.count(b.get("workers"), 1, 64)),
	}
}
