package jobfile

import (
	"net/url"
	"slices"
	"strings"
)

// maxQueries is low because each is sent once a second.
const maxQueries = 100

func (p *parser) promQLs(n *node) []PromQL {
	items := p.items(n)
	if len(items) > maxQueries {
		p.refuse(n, "%s has more than %d entries; list fewer, since one query can return many series", n.name, maxQueries)
		return nil
	}
	var guards []PromQL
	for _, item := range items {
		b := p.block(item)
		guard := p.promQL(b)
		if guard.Name != "" && slices.ContainsFunc(guards, func(other PromQL) bool { return other.Name == guard.Name }) {
			p.refuse(b.get("name"), "an earlier entry of %s is also named %s; give each its own name", n.name, quote(guard.Name))
		}
		guards = append(guards, guard)
	}
	return guards
}

func (p *parser) promQL(b *block) PromQL {
	guard := PromQL{
		Name:  p.name(b.need("name", "my-guard")),
		URL:   p.httpURL(b.need("url", "http://localhost:9090")),
		Query: p.text(b.need("query", "EXPRESSION"), "a PromQL expression, in single quotes if it starts with {"),

		Username:        p.expanded(b.get("username"), "a user's name"),
		Password:        Secret(p.expanded(b.get("password"), "a password, usually ${NAME}")),
		BearerToken:     Secret(p.expanded(b.get("bearer_token"), "a token, usually ${NAME}")),
		BearerTokenFile: p.expandedPath(b.get("bearer_token_file")),
		CAFile:          p.expandedPath(b.get("ca_file")),
	}
	guard.Limit, guard.AtLeast = p.limit(b)
	p.checkLogin(b, guard)
	if strings.HasPrefix(strings.ToLower(guard.URL.Reveal()), "http://") {
		b.noEffect("with an http:// url", "ca_file")
	}
	return guard
}

func (p *parser) limit(b *block) (limit float64, atLeast bool) {
	b.needOneOf("add `max: NUMBER` to hold writes above it, or `min: NUMBER` to hold them below it", "max", "min")
	ceiling, floor := b.get("max"), b.get("min")
	if ceiling == nil {
		return p.number(floor), true
	}
	p.refuse(floor, "this guard has both max and min; keep one, and give the other an entry of its own")
	return p.number(ceiling), false
}

// checkLogin allows one way to log in, since all of them use the same header.
func (p *parser) checkLogin(b *block, guard PromQL) {
	if b.has("username") {
		b.needOneOf("add `password: ${NAME}`, or remove username", "password")
	}
	if b.has("password") {
		b.needOneOf("add `username: NAME`, or remove password", "username")
	}
	if strings.Contains(guard.Username, ":") {
		p.refuse(b.get("username"), "%s has a colon, which basic authentication forbids; put the password under `password`", b.nameOf("username"))
	}
	first := ""
	if u, err := url.Parse(guard.URL.Reveal()); err == nil && u.User != nil {
		first = "a user in its url"
	}
	for _, key := range []string{"username", "bearer_token", "bearer_token_file"} {
		if b.has(key) && first != "" {
			p.refuse(b.find(key).key, "this guard has both %s and %s; keep one way to log in", first, key)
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
