package jobfile

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"

	"example.com/backfill/internal/mql"
)

const (
	defaultStateDatabase = "backfill"
	shortestLease        = 2 * time.Second
	longestLease         = 15 * time.Second
)

func (p *parser) source(b *block, onlyIndexes bool) Source {
	b.unsupported("table", "where")
	b.needOneOf("add `collection: NAME`", "collection", "table")
	if onlyIndexes {
		b.noEffect(indexOnly+" (an index takes partialFilterExpression)", "filter")
	}
	return Source{
		URI:        p.uri(b.need("uri", "${MONGODB_URI}")),
		Database:   p.database(b.need("database", "NAME")),
		Collection: p.collection(b.get("collection")),
		Filter:     p.filter(b.get("filter")),
	}
}

func (p *parser) uri(n *node) Secret {
	uri := p.expanded(n, "a mongodb:// or mongodb+srv:// URI")
	switch {
	case uri == "":
	case strings.HasPrefix(strings.ToLower(uri), "mysql://"):
		p.refuse(n, "MySQL is not supported by this version; %s must be a mongodb:// or mongodb+srv:// URI", n.name)
	default:
		// The driver's parse errors hold no part of the URI.
		if _, err := connstring.Parse(withoutSRV(uri)); err != nil {
			p.refuse(n, "%s is not valid (%v); write mongodb://user:password@host:27017/?option=value, "+
				"with any of : / ? # [ ] @ %% in the user or password percent-encoded", n.name, err)
		}
	}
	return Secret(uri)
}

var srvOption = regexp.MustCompile(`(?i)([?&;])srv\w+=`)

// withoutSRV gives a URI with the same syntax that the driver can parse without asking DNS.
func withoutSRV(uri string) string {
	rest, isSRV := strings.CutPrefix(uri, "mongodb+srv://")
	if !isSRV {
		return uri
	}
	return "mongodb://" + srvOption.ReplaceAllString(rest, "${1}appName=")
}

func (p *parser) database(n *node) string {
	const want = `a database's name: up to 63 bytes, with no space and none of / \ . " $`
	name := p.expanded(n, want)
	if len(name) > 63 || strings.ContainsAny(name, "/\\. \"$\x00") {
		p.refuse(n, "%s is %s; write %s", n.name, quote(name), want)
	}
	return name
}

func (p *parser) collection(n *node) string {
	const want = "a collection's name: up to 255 bytes, without $"
	name := p.expanded(n, want)
	if len(name) > 255 || strings.ContainsAny(name, "$\x00") || strings.Contains(name, "://") {
		p.refuse(n, "%s is %s; write %s", n.name, quote(name), want)
	}
	return name
}

func (p *parser) state(b *block, sourceDatabase string, sourceNode *node) State {
	n := b.get("database")
	state := State{
		Database: cmp.Or(p.database(n), defaultStateDatabase),
		Lease:    p.duration(b.get("lease"), shortestLease, longestLease, longestLease),
	}
	if slices.Contains([]string{"admin", "local", "config"}, strings.ToLower(state.Database)) {
		p.refuse(n, "state.database is %s, which MongoDB keeps for itself; name another, such as %s", quote(state.Database), defaultStateDatabase)
	}
	// MongoDB does not allow two databases whose names differ only in case.
	if strings.EqualFold(state.Database, sourceDatabase) {
		p.refuse(cmp.Or(n, sourceNode), "the job's state would be kept in the source database %s, where a connector could capture it; "+
			"set state.database to another", quote(sourceDatabase))
	}
	return state
}

func (p *parser) filter(n *node) bson.Raw {
	before := len(p.problems)
	filter := p.bsonDocument(n, "a query such as { status: open }, or leave it out for every document")
	if filter == nil {
		return nil
	}
	p.checkOperators(n)
	if mql.FilterReads(filter).Volatile {
		p.refuse(n, "%s depends on the time or on chance ($$NOW, $rand, $sampleRate, $function), "+
			"so a resumed job would choose other documents; use a fixed value, such as { $date: ... }", n.name)
	}
	if len(p.problems) > before {
		n.refused = true
	}
	if len(n.entries) == 0 {
		return nil
	}
	return filter
}

const sortsByDistance = "it sorts by distance, and the job walks the collection by _id; use $geoWithin"

var refusedOperators = map[string]string{
	"$text":       "it needs the text index, and the job walks the collection by _id; use $regex",
	"$near":       sortsByDistance,
	"$nearSphere": sortsByDistance,
	"$geoNear":    sortsByDistance,
	"$where":      "nothing can tell which fields its JavaScript reads; use $expr",
}

func (p *parser) checkOperators(n *node) {
	for _, item := range n.items {
		p.checkOperators(item)
	}
	for _, e := range n.entries {
		if reason, refused := refusedOperators[e.key.text]; refused {
			p.refuse(e.key, "source.filter cannot use %s: %s", e.key.text, reason)
		}
		if e.key.text != "$literal" {
			p.checkOperators(e.value)
		}
	}
}
