package jobfile

import (
	"cmp"
	"fmt"
	"hash/crc32"
	"math"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// mysqlIndex is index for MySQL.
func (p *parser) mysqlIndex(b *block) (index Index, identity string) {
	for _, option := range indexOptions {
		if option.key != "unique" {
			b.notOffered(option.key, cmp.Or(insteadOfOption[option.key], "remove it, since an index takes only keys, name, unique and for_query"))
		}
	}
	keys, spelt := p.columnOrder(b.need("keys", "{ column: 1 }"))
	index = Index{Keys: keys, Name: cmp.Or(p.mysqlIndexName(b.get("name")), fitIdentifier(spelt)), ForQuery: p.mysqlQuery(b.get("for_query"))}
	if p.boolean(b.get("unique"), false) {
		var options elements
		options.add("unique", booleanValue(true))
		index.Options = options.document()
	}
	return index, strings.ToLower(string(keys)) + string(index.Options)
}

var insteadOfOption = map[string]string{
	"expireAfterSeconds": "use a `purge` job with older_than",
	"collation":          "remove it, since an index follows its columns' collations",
}

func (p *parser) mysqlIndexName(n *node) string {
	name := p.text(n, "a name, or leave it out for one made of the columns")
	if !isPlainName(name) {
		p.expected(n, wantName("an index's"))
	}
	if n.is("PRIMARY") {
		p.expected(n, "another name, as MySQL keeps that one for the primary key")
	}
	return name
}

// fitIdentifier ends a name that it must cut with a checksum, so that two long names stay apart.
func fitIdentifier(name string) string {
	runes := []rune(name)
	if len(runes) <= longestIdentifier {
		return name
	}
	sum := fmt.Sprintf("_%08x", crc32.ChecksumIEEE([]byte(strings.ToLower(name))))
	return string(runes[:longestIdentifier-len(sum)]) + sum
}

// columnOrder reads an index's keys or a query's sort, and also spells them as day_1_oid_-1.
func (p *parser) columnOrder(n *node) (order bson.Raw, spelt string) {
	if n == nil || len(n.entries) == 0 {
		p.expected(n, "the columns in order, such as { day: 1, oid: -1 }")
		return nil, ""
	}
	var columns elements
	var parts []string
	for _, e := range p.namedEntries(n, "") {
		direction := int64(1)
		if e.value.is("-1") {
			direction = -1
		} else if !e.value.is("1") {
			p.expected(e.value, "1 for ascending or -1 for descending, the only kinds offered on MySQL")
		}
		column := p.column(e.key)
		columns.add(column, integerValue(direction))
		parts = append(parts, column, fmt.Sprint(direction))
	}
	p.checkDistinctColumns(n.entries)
	return columns.document(), strings.Join(parts, "_")
}

func (p *parser) mysqlQuery(n *node) *Query {
	if n == nil {
		return nil
	}
	b := p.block(n)
	b.notOffered("filter", "write `where`, with an SQL condition")
	b.needOneOf("add `where: CONDITION`, `sort: { column: 1 }` or both", "where", "sort", "filter")
	sort, _ := p.columnOrder(b.get("sort"))
	return &Query{Where: p.sql(b.get("where"), "the query's SQL condition"), Sort: sort, Limit: p.count(b.get("limit"), 1, math.MaxInt32)}
}
