package jobfile

import (
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// maxIndexes is the 64 that both engines allow, less the primary key.
const maxIndexes = 63

type optionReader func(*parser, *node) bson.RawValue

// indexOptions are those of createIndexes.
var indexOptions = []struct {
	key      string
	read     optionReader
	onlyFor  string // the kind of index on which it has an effect; "" for all
	distinct bool   // two indexes on the same keys may differ in it
}{
	{key: "unique", read: flagOption, distinct: true},
	{key: "sparse", read: flagOption, distinct: true},
	{key: "hidden", read: flagOption},
	{key: "partialFilterExpression", read: documentOption, distinct: true},
	{key: "collation", read: documentOption, distinct: true},
	{key: "storageEngine", read: documentOption},
	{key: "expireAfterSeconds", read: countOption(0, math.MaxInt32)},
	{key: "wildcardProjection", read: documentOption, onlyFor: "wildcard", distinct: true},
	{key: "weights", read: documentOption, onlyFor: "text"},
	{key: "default_language", read: textOption, onlyFor: "text"},
	{key: "language_override", read: textOption, onlyFor: "text"},
	{key: "textIndexVersion", read: countOption(1, 3), onlyFor: "text"},
	{key: "2dsphereIndexVersion", read: countOption(1, 4), onlyFor: "2dsphere"},
	{key: "bits", read: countOption(1, 32), onlyFor: "2d"},
	{key: "min", read: numberOption, onlyFor: "2d"},
	{key: "max", read: numberOption, onlyFor: "2d"},
}

// flagOption leaves false out, as the server does when it lists an index.
func flagOption(p *parser, n *node) bson.RawValue {
	if p.boolean(n, false) {
		return booleanValue(true)
	}
	return bson.RawValue{}
}

func documentOption(p *parser, n *node) bson.RawValue {
	if doc := p.bsonDocument(n, "a document in braces"); doc != nil {
		return documentValue(doc)
	}
	return null
}

func textOption(p *parser, n *node) bson.RawValue { return stringValue(p.text(n, "a name")) }

func numberOption(p *parser, n *node) bson.RawValue {
	value := p.bsonValue(n)
	if !value.IsNumber() {
		p.expected(n, "a number")
	}
	return value
}

func countOption(least, most int64) optionReader {
	return func(p *parser, n *node) bson.RawValue { return integerValue(p.count(n, least, most)) }
}

func (p *parser) indexes(n *node, onlyIndexes bool) []Index {
	items := p.items(n)
	if len(items) == 0 && onlyIndexes {
		p.refuse(n, "indexes is empty and there is no update, so the job does nothing; add `- keys: { field: 1 }`")
	}
	if len(items) > maxIndexes {
		p.refuse(n, "indexes lists %d, and %s allows %d beside the primary key; list fewer", len(items), p.engine, maxIndexes)
		return nil
	}
	read := p.index
	if p.engine == MySQL {
		read = p.mysqlIndex
	}
	var indexes []Index
	lineOfName, lineOfIdentity := map[string]int{}, map[string]int{}
	for _, item := range items {
		before := len(p.problems)
		index, identity := read(p.block(item))
		indexes = append(indexes, index)
		if index.Keys == nil || len(p.problems) > before {
			continue
		}
		name := p.engine.canonical(index.Name)
		if line, seen := lineOfIdentity[identity]; seen {
			p.refuse(item, "this index repeats the one on line %d; remove one", line)
		} else if line, seen := lineOfName[name]; seen {
			p.refuse(item, "the index on line %d is also named %s; give one of them another `name`", line, quote(index.Name))
		}
		lineOfName[name], lineOfIdentity[identity] = item.line, item.line
	}
	return indexes
}

// index also returns what the server tells indexes apart by, names aside.
func (p *parser) index(b *block) (index Index, identity string) {
	keys, serverName, kinds := p.indexKeys(b.need("keys", "{ field: 1 }"))
	index = Index{Keys: keys, Name: cmp.Or(p.indexName(b.get("name")), serverName), ForQuery: p.query(b.get("for_query"))}
	var options, distinct elements
	for _, option := range indexOptions {
		n := b.get(option.key)
		if n == nil {
			continue
		}
		if keys != nil && option.onlyFor != "" && !slices.Contains(kinds, option.onlyFor) {
			b.noEffect("except on a "+option.onlyFor+" index", option.key)
		}
		if value := option.read(p, n); !value.IsZero() {
			options.add(option.key, value)
			if option.distinct {
				distinct.add(option.key, value)
			}
		}
	}
	if len(options) > 0 {
		index.Options = options.document()
	}
	p.checkIndexOptions(b, index)
	return index, string(keys) + string(distinct)
}

func (p *parser) checkIndexOptions(b *block, index Index) {
	b.noEffect("since MongoDB 4.2", "background")
	has := func(option string) bool { return index.Options != nil && !index.Options.Lookup(option).IsZero() }
	if has("sparse") && has("partialFilterExpression") {
		p.refuse(b.get("sparse"), "an index cannot be both sparse and partial; remove sparse, and use $exists in the partial filter")
	}
	if has("hidden") && index.ForQuery != nil {
		p.refuse(b.get("hidden"), "no query can use a hidden index; remove hidden or for_query")
	}
	if keys, _ := index.Keys.Elements(); len(keys) > 1 {
		b.noEffect("on an index of several fields", "expireAfterSeconds")
	}
}

func (p *parser) indexName(n *node) string {
	name := p.text(n, "a name, or leave it out for MongoDB's own")
	if name == "*" || name == "_id_" || strings.Contains(name, "\x00") {
		p.expected(n, "another name, as MongoDB does not allow that one")
	}
	return name
}

// An index may end in a wildcard, or in a field of a DBRef.
var indexPathEnd = regexp.MustCompile(`(^|\.)\$\*\*$|\.\$(id|ref|db)$`)

// indexKeys returns the key pattern, the name that the server would give it, and the kinds of its keys.
func (p *parser) indexKeys(n *node) (keys bson.Raw, name string, kinds []string) {
	if n == nil || len(n.entries) == 0 {
		p.expected(n, "the fields in order, such as { day: 1, oid: -1 }")
		return nil, "", nil
	}
	var pattern elements
	var nameParts []string
	for _, e := range n.entries {
		path := e.key.text
		if p.checkedPath(e.key, indexPathEnd.ReplaceAllString(path, "${1}x")) == "" {
			continue
		}
		e.value.name = "the index key " + quote(path)
		kind := p.choice(e.value, "1", "-1", "text", "hashed", "2d", "2dsphere")
		switch kind {
		case "1":
			pattern.add(path, integerValue(1))
		case "-1":
			pattern.add(path, integerValue(-1))
		default:
			pattern.add(path, stringValue(kind))
		}
		nameParts = append(nameParts, path, kind)
		kinds = append(kinds, kind)
		if strings.HasSuffix(path, "$**") {
			kinds = append(kinds, "wildcard")
		}
	}
	name = strings.Join(nameParts, "_")
	if name == "_id_1" || name == "_id_-1" {
		p.refuse(n, "every collection already has an index on _id; remove this one")
	}
	return pattern.document(), name, kinds
}

func (p *parser) query(n *node) *Query {
	if n == nil {
		return nil
	}
	b := p.block(n)
	b.notOffered("where", "write `filter`, with a MongoDB query")
	b.needOneOf("add `filter: { field: value }`", "filter", "where")
	return &Query{
		Filter: p.bsonDocument(b.get("filter"), "the query's filter, or {} for none"),
		Sort:   p.sort(b.get("sort")),
		Limit:  p.count(b.get("limit"), 1, math.MaxInt32),
	}
}

func (p *parser) sort(n *node) bson.Raw {
	sort := p.bsonDocument(n, "the fields in order, such as { oid: 1 }")
	if sort == nil || len(n.entries) == 0 {
		return nil
	}
	for _, e := range n.entries {
		e.value.name = "the sort key " + quote(e.key.text)
		isDirection := !e.value.quoted && (e.value.is("1") || e.value.is("-1"))
		if !isDirection && !e.key.refused && e.value.kind != mapping { // a mapping is { $meta: ... }
			p.expected(e.value, "1 or -1, without quotes")
		}
	}
	return sort
}
