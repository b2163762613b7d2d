package jobfile

import (
	"net/url"
	"strings"
)

// checkAccess allows one way to log in, since all of them use the same header.
// Tokens are the keys that stand in place of a username.
func (p *parser) checkAccess(b *block, address Secret, username string, tokens ...string) {
	if strings.HasPrefix(strings.ToLower(address.Reveal()), "http://") {
		b.noEffect("with an http:// url", "ca_file")
	}
	if b.has("username") {
		b.needOneOf("add `password: ${NAME}`, or remove username", "password")
	}
	if b.has("password") {
		b.needOneOf("add `username: NAME`, or remove password", "username")
	}
	if strings.Contains(username, ":") {
		p.refuse(b.get("username"), "%s has a colon, which basic authentication forbids; put the password under `password`", b.nameOf("username"))
	}
	first := ""
	if u, err := url.Parse(address.Reveal()); err == nil && u.User != nil {
		first = "a user in its url"
	}
	for _, key := range append([]string{"username"}, tokens...) {
		if b.has(key) && first != "" {
			p.refuse(b.find(key).key, "%s has both %s and %s; keep one way to log in", b.node.name, first, key)
		} else if b.has(key) {
			first = key
		}
	}
}

// httpURL reads a server's base URL. No message shows it, as it may hold a password.
func (p *parser) httpURL(n *node) Secret {
	text := p.expanded(n, "an http:// or https:// URL")
	u, err := url.Parse(text)
	switch {
	case text == "":
	case err != nil, u.Scheme != "http" && u.Scheme != "https", u.Hostname() == "", strings.Contains(u.Path, "@"):
		p.refuse(n, "%s is not valid; write http://host:port or https://host:port, "+
			"with any of : / ? # [ ] @ %% in a user or password percent-encoded", n.name)
	case strings.ContainsAny(text, "?#"):
		p.refuse(n, "%s has a ? or a #; write the server's base URL, which ends before them", n.name)
	}
	return Secret(text)
}
