package jobfile

import (
	"path/filepath"
	"strings"
)

const wantPath = "a path that is absolute or relative to the job file, without ~"

func (p *parser) localPath(n *node) string {
	path := p.text(n, wantPath)
	if strings.Contains(path, "${") {
		p.expected(n, wantPath)
	}
	return p.absolute(n, path)
}

// expandedPath reads the path of a file of connection settings, or gives "".
func (p *parser) expandedPath(n *node) string {
	if path := p.expanded(n, wantPath); path != "" {
		return p.absolute(n, path)
	}
	return ""
}

func (p *parser) absolute(n *node, path string) string {
	if strings.ContainsAny(path, "\x00\n") {
		// It may be the file's content, which is secret.
		p.refuse(n, "%s is not one line of text; write %s", n.name, wantPath)
	}
	if strings.HasPrefix(path, "~") {
		p.refuse(n, "%s is %s; write %s", n.name, quote(path), wantPath)
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(p.dir, path)
}

// outputPath reads where the job is to write files.
func (p *parser) outputPath(n *node) string {
	if strings.Contains(n.word(), "://") {
		p.expected(n, "a path on this machine, not a URL")
	}
	return p.localPath(n)
}
