package jobfile

import (
	"net/url"
	"regexp"
	"strings"
)

func (p *parser) destination(b *block) Destination {
	kinds := []string{"solr", "opensearch", "kafka", "file"}
	b.needOneOf("give sync.to one of solr, opensearch, kafka and file", kinds...)
	if key := b.find("elasticsearch").key; key != nil {
		p.refuse(key, "sync.to has no elasticsearch; write opensearch, which serves both")
		b.required = nil
	}
	var to Destination
	switch kind, n := b.oneOf(kinds...); kind {
	case "solr":
		to.Solr = p.solr(p.block(n))
	case "opensearch":
		to.OpenSearch = p.openSearch(p.block(n))
	case "kafka":
		keys := p.block(n)
		to.Kafka = &Topic{Brokers: p.brokers(keys), Properties: p.expandedPath(keys.get("properties")), Name: p.topic(keys.need("topic", "NAME"))}
	case "file":
		to.File = p.outputFile(p.block(n).need("path", "./documents.jsonl"))
	}
	return to
}

func (p *parser) outputFile(n *node) string {
	if n == nil {
		return ""
	}
	if path := n.word(); path == "-" || strings.HasSuffix(path, "/") || strings.HasSuffix(path, ".") {
		p.expected(n, "the path of a file, such as ./documents.jsonl")
	}
	return p.outputPath(n)
}

var solrName = regexp.MustCompile(`^\w[\w.-]*$`)

func (p *parser) solr(b *block) *Search {
	const want = "a collection's or core's name: letters, digits, dots, underscores and hyphens"
	if key := b.find("api_key").key; key != nil {
		p.refuse(key, "Solr takes no api_key; use username and password, or bearer_token")
	}
	search := p.search(b, "http://localhost:8983/solr", "bearer_token")
	search.Name = p.expandedName(b.need("collection", "NAME"), want, solrName.MatchString)
	return search
}

func (p *parser) openSearch(b *block) *Search {
	const want = `one index's name: in lower case, not starting with _ - or +, with no space and none of \ / * ? " < > | , # :`
	search := p.search(b, "http://localhost:9200", "bearer_token", "api_key")
	search.APIKey = Secret(p.expanded(b.get("api_key"), "an encoded API key, usually ${NAME}"))
	search.Name = p.expandedName(b.need("index", "NAME"), want, isIndexName)
	return search
}

func isIndexName(name string) bool {
	return len(name) <= 255 && name == strings.ToLower(name) && name != "." && name != ".." &&
		!strings.ContainsAny(name[:1], "_-+") && !strings.ContainsAny(name, "\\/*?\"<>|,#: \x00\n")
}

// search reads what both servers take. Tokens are the keys that stand in place of a username.
func (p *parser) search(b *block, exampleURL string, tokens ...string) *Search {
	search := &Search{
		URL:         p.httpURL(b.need("url", exampleURL)),
		Username:    p.expanded(b.get("username"), "a user's name"),
		Password:    Secret(p.expanded(b.get("password"), "a password, usually ${NAME}")),
		BearerToken: Secret(p.expanded(b.get("bearer_token"), "a token, usually ${NAME}")),
		CAFile:      p.expandedPath(b.get("ca_file")),
	}
	p.checkAccess(b, search.URL, search.Username, tokens...)
	// Without its login, the URL can be shown.
	if u, err := url.Parse(search.URL.Reveal()); err == nil && u.User != nil {
		password, _ := u.User.Password()
		if password == "" || u.User.Username() == "" {
			p.refuse(b.get("url"), "%s has half a login; write user:password@ before the host, or use username and password", b.nameOf("url"))
		}
		search.Username, search.Password = u.User.Username(), Secret(password)
		u.User = nil
		search.URL = Secret(u.String())
	}
	return search
}
