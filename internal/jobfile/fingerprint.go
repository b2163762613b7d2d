package jobfile

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"
)

// Fingerprint is a hash of what the job changes: its namespace, filter, set and unset.
// Checkpoints store it, so the hash of a given job must never change: hash a new
// setting only where a job uses it.
func (j *Job) Fingerprint() string {
	var doc elements
	doc.add("database", stringValue(j.Source.Database))
	doc.add("collection", stringValue(j.Source.Collection))
	if j.Source.Filter != nil {
		doc.add("filter", documentValue(j.Source.Filter))
	}
	if j.Update != nil {
		byPath := func(a, b Field) int { return strings.Compare(a.Path, b.Path) }
		for _, field := range slices.SortedFunc(slices.Values(j.Update.Set), byPath) {
			addField(&doc, field)
		}
		for _, path := range slices.Sorted(slices.Values(j.Update.Unset)) {
			doc.add("unset", stringValue(path))
		}
	}
	sum := sha256.Sum256(doc.document())
	return hex.EncodeToString(sum[:])
}

func addField(doc *elements, field Field) {
	doc.add("set", stringValue(field.Path))
	switch kind := string(field.Kind); field.Kind {
	case DayOf:
		doc.add(kind, stringValue(field.From))
		doc.add("timezone", stringValue(field.Zone.String()))
		doc.add("format", stringValue(field.Format))
	case Go:
		doc.add(kind, stringValue(field.Func))
	case Expr, Default, Value:
		doc.add(kind, field.Value)
	}
}
