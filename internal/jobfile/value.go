package jobfile

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

var (
	integerPattern = regexp.MustCompile(`^-?(0|[1-9]\d*)$`)
	floatPattern   = regexp.MustCompile(`^-?((0|[1-9]\d*)(\.\d+)?|\.\d+)([eE][-+]?\d+)?$`)
	// What one YAML version or another, or a person, would take for a number.
	numberLike = regexp.MustCompile(`(?i)^[-+]?(0x[\da-f_]+|0o[0-7_]+|0b[01_]+|(\d[\d_]*(\.[\d_]*)?|\.\d+)(e[-+]?\d+)?|` +
		`\d+(:[0-5]?\d)+|\d+(,\d+)+(\.\d+)?|\.inf|\.nan|(?-i:NaN|Infinity))$`)
	dateLike  = regexp.MustCompile(`^\d{4}-\d\d?-\d\d?([Tt ] *\d\d?:\d\d.*)?$`)
	shellCall = regexp.MustCompile(`^(new +)?(ISODate|Date|ObjectId|UUID|Number(Int|Long|Decimal)|Long|Decimal128|Timestamp|BinData)\(|^/\^.*/[imsx]*$`)
)

// null also stands in for a refused value, so that the rest of the file can be checked.
var null = bson.RawValue{Type: bson.TypeNull}

func stringValue(text string) bson.RawValue {
	return bson.RawValue{Type: bson.TypeString, Value: bsoncore.AppendString(nil, text)}
}

func booleanValue(b bool) bson.RawValue {
	return bson.RawValue{Type: bson.TypeBoolean, Value: bsoncore.AppendBoolean(nil, b)}
}

func integerValue(i int64) bson.RawValue {
	if i >= math.MinInt32 && i <= math.MaxInt32 {
		return bson.RawValue{Type: bson.TypeInt32, Value: bsoncore.AppendInt32(nil, int32(i))}
	}
	return bson.RawValue{Type: bson.TypeInt64, Value: bsoncore.AppendInt64(nil, i)}
}

func documentValue(doc bson.Raw) bson.RawValue {
	return bson.RawValue{Type: bson.TypeEmbeddedDocument, Value: doc}
}

// elements is a BSON document under construction.
type elements []byte

func (e *elements) add(key string, v bson.RawValue) {
	*e = append(bsoncore.AppendHeader(*e, bsoncore.Type(v.Type), key), v.Value...)
}

func (e *elements) document() bson.Raw { return bsoncore.BuildDocument(nil, *e) }

// bsonValue converts a node, keeping the order of keys.
func (p *parser) bsonValue(n *node) bson.RawValue {
	var out elements
	switch {
	case n.kind == scalar:
		return p.bsonScalar(n)
	case n.kind == list:
		for i, item := range n.items {
			out.add(strconv.Itoa(i), p.bsonValue(item))
		}
		return bson.RawValue{Type: bson.TypeArray, Value: out.document()}
	case isTyped(n):
		return p.typedValue(n)
	}
	for _, e := range n.entries {
		switch {
		case strings.Contains(e.key.text, "\x00"):
			p.refuse(e.key, "the key %s holds a NUL character, which BSON cannot store; remove it", quote(e.key.text))
		case e.value.isEmpty():
			p.refuse(e.key, "%s has no value; put a space after the colon, and write null if you mean null", quote(e.key.text))
		default:
			out.add(e.key.text, p.bsonValue(e.value))
		}
	}
	return documentValue(out.document())
}

// bsonDocument converts a setting that must be a document. It returns nil for one that is absent or is not.
func (p *parser) bsonDocument(n *node, want string) bson.Raw {
	if n == nil || n.kind != mapping || isTyped(n) {
		p.expected(n, want)
		return nil
	}
	return p.bsonValue(n).Document()
}

func (p *parser) bsonScalar(n *node) bson.RawValue {
	switch text := n.text; {
	case n.quoted:
		return stringValue(text)
	case n.isEmpty():
		p.refuse(n, `a value is missing here; write null or "" if you mean that, and quote text that starts with #`)
	case n.isNull():
	case n.is("true"), n.is("false"):
		return booleanValue(n.is("true"))
	case floatPattern.MatchString(text):
		return p.bsonNumber(n)
	case numberLike.MatchString(text):
		p.refuse(n, "%s could be a number or text; put it in quotes for text, or write the number in plain decimal digits or as $numberDouble", quote(text))
	case dateLike.MatchString(text):
		p.refuse(n, `%s could be a date or text; put it in quotes for text, or write a date as { $date: "2024-01-31T00:00:00Z" }`, quote(text))
	case shellCall.MatchString(text):
		p.refuse(n, "%s is mongosh syntax, which would be read as text; use Extended JSON, such as { $date: ... }, { $oid: ... } "+
			"or { $regex: ... }, or put it in quotes", quote(text))
	default:
		return stringValue(text)
	}
	return null
}

func (p *parser) bsonNumber(n *node) bson.RawValue {
	if integerPattern.MatchString(n.text) {
		if i, err := strconv.ParseInt(n.text, 10, 64); err == nil {
			return integerValue(i)
		}
	} else if f, err := strconv.ParseFloat(n.text, 64); err == nil {
		return bson.RawValue{Type: bson.TypeDouble, Value: bsoncore.AppendDouble(nil, f)}
	}
	p.refuse(n, `%s does not fit in 64 bits; put it in quotes for text, or write { $numberDecimal: "..." }`, quote(n.text))
	return null
}

// data converts the operand of `value` or `default`, in which nothing is an operator.
func (p *parser) data(n *node) bson.RawValue {
	p.refuseOperators(n, n.name)
	return p.bsonValue(n)
}

func (p *parser) refuseOperators(n *node, setting string) {
	if isTyped(n) {
		return
	}
	for _, item := range n.items {
		p.refuseOperators(item, setting)
	}
	for _, e := range n.entries {
		if !strings.HasPrefix(e.key.text, "$") {
			p.refuseOperators(e.value, setting)
			continue
		}
		fix := "use `expr` to compute a value"
		if guess := nearest(e.key.text, typedKeys); guess != "" {
			fix += ", or " + guess + " for a typed one"
		}
		p.refuse(e.key, "%s is stored as it is, and %s is not Extended JSON; %s", setting, quote(e.key.text), fix)
	}
}
