package jobfile

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// typedExamples holds the Extended JSON types, each with an operand to show in errors.
// The legacy forms { $regex, $options } and { $binary, $type } are left out, so those keys stay query operators.
var typedExamples = map[string]string{
	"$date":              `"2024-01-31T00:00:00Z", with the time and Z or an offset`,
	"$oid":               `"65b98d800000000000000000"`,
	"$numberInt":         `"42"`,
	"$numberLong":        `"42"`,
	"$numberDouble":      `"0.5"`,
	"$numberDecimal":     `"19.99"`,
	"$uuid":              `"3b241101-e2bb-4255-8caf-4136c566a962"`,
	"$binary":            `{ base64: "AQI=", subType: "00" }`,
	"$regularExpression": `{ pattern: "^a", options: "" }`,
	"$timestamp":         `{ t: 1706659200, i: 1 }`,
	"$minKey":            "1",
	"$maxKey":            "1",
}

var typedKeys = slices.Sorted(maps.Keys(typedExamples))

func (e entry) isTyped() bool { return typedExamples[e.key.text] != "" }

func isTyped(n *node) bool { return slices.ContainsFunc(n.entries, entry.isTyped) }

// typedValue converts one Extended JSON value. The driver does the parsing.
func (p *parser) typedValue(n *node) bson.RawValue {
	e := n.entries[slices.IndexFunc(n.entries, entry.isTyped)]
	key := e.key.text
	if len(n.entries) > 1 {
		p.refuse(e.key, "%s must be the only key in its braces; write { $gt: { %s: ... } } to compare with it", key, key)
		return null
	}
	if key == "$date" && dateLike.MatchString(e.value.text) {
		e.value.text = strings.ToUpper(strings.Replace(e.value.text, " ", "T", 1)) // RFC 3339 allows both; the driver does not
	}
	numeric := key == "$timestamp" || key == "$minKey" || key == "$maxKey"
	var doc bson.Raw
	err := bson.UnmarshalExtJSON([]byte(`{"v":`+operandJSON(n, numeric)+`}`), false, &doc)
	if err == nil {
		if v := doc.Lookup("v"); !v.IsZero() && v.Type != bson.TypeEmbeddedDocument {
			return v
		}
	}
	p.refuse(e.value, "%s cannot be %s; write it like %s", key, e.value.describe(), typedExamples[key])
	return null
}

// operandJSON spells scalars as strings, as most of Extended JSON wants them, so
// that { $numberLong: 5 } and an unquoted date under $date mean what they seem to.
func operandJSON(n *node, numeric bool) string {
	switch {
	case n.kind == mapping:
		members := make([]string, len(n.entries))
		for i, e := range n.entries {
			members[i] = operandJSON(e.key, false) + ":" + operandJSON(e.value, numeric)
		}
		return "{" + strings.Join(members, ",") + "}"
	case n.kind == list:
		return "[]" // no type takes a list
	case numeric && integerPattern.MatchString(n.text):
		return n.text
	}
	text, _ := json.Marshal(n.text) // a string always encodes
	return string(text)
}
