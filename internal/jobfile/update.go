package jobfile

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"example.com/backfill/internal/mql"
	"example.com/backfill/internal/zone"
)

// target is a path that the job sets or unsets, and where the file says so.
type target struct {
	path string
	at   *node
}

// update needs the job's name and source, to judge whether it is safe to repeat.
func (p *parser) update(b *block, job *Job, filter *node) *Update {
	set, unset := b.get("set"), b.get("unset")
	u := &Update{
		CatchUp: p.boolean(b.get("catch_up"), true),
		Follow:  p.boolean(b.get("follow"), false),
		Journal: p.boolean(b.get("journal"), true),
	}
	if u.Follow && !u.CatchUp {
		p.refuse(b.get("follow"), "update.follow keeps catching up, so it needs catch_up; remove `catch_up: false` or `follow: true`")
	}
	fields, removals := p.setEntries(set), p.items(unset)
	if len(fields)+len(removals) > maxListed {
		p.refuse(b.node, "update changes more than %d fields; split the job", maxListed)
		return u
	}
	var targets []target
	for _, e := range fields {
		field := p.field(e)
		u.Set = append(u.Set, field)
		targets = p.addTarget(targets, target{field.Path, e.key})
	}
	for _, n := range removals {
		if n == unset && strings.Contains(n.text, ",") {
			p.expected(n, "a list in brackets, such as [a, b]")
		}
		path := p.fieldPath(n)
		u.Unset = append(u.Unset, path)
		targets = p.addTarget(targets, target{path, n})
	}
	if set == nil && unset == nil {
		b.needOneOf("an update needs `set`, `unset` or both", "set", "unset")
	} else if len(fields)+len(removals) == 0 && (set == nil || !set.refused) {
		p.refuse(b.node, "update changes nothing; name a field under `set` or `unset`")
	}
	// Without the whole filter, there is no telling whether it excludes a marker.
	if filter == nil || !filter.refused {
		p.checkRepeatable(u, job, targets, b.get("journal"))
	}
	return u
}

func (p *parser) setEntries(n *node) []entry {
	if n == nil || n.isNull() {
		return nil
	}
	if n.kind != mapping {
		p.expected(n, "a block with one line for each field, such as `priority: { default: normal }`")
	}
	for _, e := range n.entries {
		e.key.name = "a field in " + n.name
		e.value.name = n.name + "." + strings.Trim(quote(e.key.text), `"`)
	}
	return n.entries
}

func (p *parser) addTarget(targets []target, t target) []target {
	if t.path == "" {
		return targets
	}
	if mql.Overlap(t.path, "_id") {
		p.refuse(t.at, "%s cannot be set or unset, as MongoDB never changes a document's _id; use another field", quote(t.path))
	}
	for _, other := range targets {
		if mql.Overlap(t.path, other.path) {
			p.refuse(t.at, "%s overlaps %s on line %d; change each field, or its parent, only once", quote(t.path), quote(other.path), other.at.line)
		}
	}
	return append(targets, t)
}

// fieldPath reads a dotted path. It returns "" for one that is refused.
func (p *parser) fieldPath(n *node) string {
	if n.word() == "" {
		p.expected(n, "a field's name, or a dotted path such as meta.day")
		return ""
	}
	return p.checkedPath(n, n.text)
}

func (p *parser) checkedPath(n *node, path string) string {
	parts := strings.Split(path, ".")
	switch {
	case slices.Contains(parts, ""):
		p.refuse(n, "the field path %s has an empty part; remove the extra dot", quote(n.text))
	case strings.Contains("."+path, ".$"):
		p.refuse(n, "the field path %s has a part that starts with $; write the field's plain name", quote(n.text))
	case strings.Contains(path, "\x00"):
		p.refuse(n, "the field path %s holds a NUL character, which BSON cannot store; remove it", quote(n.text))
	case len(parts) > maxDepth:
		p.refuse(n, "the field path %s has more than %d parts; shorten it", quote(n.text), maxDepth)
	default:
		return path
	}
	return ""
}

func (p *parser) field(e entry) Field {
	field := Field{Path: p.fieldPath(e.key)}
	if e.value.kind != mapping || isTyped(e.value) {
		p.expected(e.value, "{ value: ... } for a constant, or one of default, expr, day_of and go")
		return field
	}
	b := p.block(e.value)
	b.unsupported("sql")
	b.needOneOf("give the field one of value, default, expr, day_of and go", "value", "default", "expr", "day_of", "go", "sql")
	var operand *node
	for _, kind := range []FieldKind{DayOf, Expr, Default, Value, Go} {
		switch n := b.get(string(kind)); {
		case n == nil:
		case operand != nil:
			p.refuse(b.find(string(kind)).key, "%s has both %s and %s; keep one", e.value.name, field.Kind, kind)
		default:
			field.Kind, operand = kind, n
		}
	}
	timezone, format := b.get("timezone"), b.get("format")
	if operand != nil && field.Kind != DayOf {
		b.noEffect("beside "+string(field.Kind), "timezone", "format")
	}
	switch field.Kind {
	case DayOf:
		b.needOneOf("the day depends on the zone, so add `timezone: Asia/Shanghai`, UTC or another", "timezone")
		field.From = p.fieldPath(operand)
		field.Zone = p.zone(timezone)
		field.Format = p.choice(format, "iso8601", "epoch_seconds", "epoch_millis")
	case Expr:
		field.Value = p.expr(operand)
	case Default, Value:
		field.Value = p.data(operand)
	case Go:
		field.Func = p.goFunc(operand)
	}
	return field
}

func (p *parser) zone(n *node) *time.Location {
	name := p.text(n, "a zone such as Asia/Shanghai, UTC or +08:00")
	if name == "" {
		return nil
	}
	location, err := zone.Load(name)
	if err != nil {
		p.refuse(n, "%v", err)
	}
	return location
}

var infixOperator = regexp.MustCompile(` [-+*/] |[+*]|.[^$]\$`)

// expr refuses formulas such as `price * 2` and `$price * 2`. MongoDB would
// store the first as text, and read the second as the name of a missing field.
func (p *parser) expr(n *node) bson.RawValue {
	value := p.bsonValue(n)
	if text, ok := value.StringValueOK(); ok && (!strings.HasPrefix(text, "$") || infixOperator.MatchString(text)) {
		p.refuse(n, "%s is %s, which is not a field or an operator; write $field, an expression such as "+
			"{ $multiply: [$price, 2] }, or `value` for plain text", n.name, quote(text))
	}
	return value
}

func (p *parser) goFunc(n *node) string {
	name := p.text(n, "the name of a Go transform")
	if _, built := p.opts.GoFuncs[name]; built {
		return name
	}
	hint := ""
	if len(p.opts.GoFuncs) > 0 {
		hint = "; " + suggest(name, slices.Sorted(maps.Keys(p.opts.GoFuncs)))
	}
	p.refuse(n, "the Go transform %s needs a binary built with that transform (see docs/go-transform.md)%s", quote(name), hint)
	return ""
}
