package solr

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"

	"example.com/backfill/pipeline"
	"example.com/backfill/sinks"
	"example.com/backfill/sinks/internal/search"
)

const versionField = "_version_"

// ownFields are instructions to Solr, or its bookkeeping.
var ownFields = []string{versionField, "_root_", "_route_", "_childDocuments_", "_nest_path_", "_nest_parent_"}

// Encode gives a flat JSON object. It lacks the id, whose field only the server can name.
func (s *Sink) Encode(key pipeline.Key, fields bson.Raw) ([]byte, error) {
	if _, err := sinks.ID(key); err != nil {
		return nil, err
	}
	doc := flatDocument{values: map[string][]bson.RawValue{}}
	if err := doc.addFields("", fields); err != nil {
		return nil, err
	}
	out := append(make([]byte, 0, len(fields)+len(fields)/16), '{')
	for i, name := range doc.names {
		if name == "" || slices.Contains(ownFields, name) {
			return nil, fmt.Errorf("a field cannot be named %q in Solr; rename it under sync.fields, or leave it out", name)
		}
		if i > 0 {
			out = append(out, ',')
		}
		out = appendValues(append(search.AppendString(out, name), ':'), doc.values[name])
	}
	return append(out, '}'), nil
}

// flatDocument gathers the leaves of a document by their paths.
type flatDocument struct {
	names  []string
	values map[string][]bson.RawValue
}

func (d *flatDocument) addFields(prefix string, object bson.Raw) error {
	elements, err := object.Elements()
	for i := 0; err == nil && i < len(elements); i++ {
		err = d.add(prefix+elements[i].Key(), elements[i].Value())
	}
	return err
}

func (d *flatDocument) add(name string, value bson.RawValue) error {
	switch {
	case value.Type == bson.TypeEmbeddedDocument:
		return d.addFields(name+".", value.Document())
	case value.Type == bson.TypeArray:
		members, err := value.Array().Values()
		for i := 0; err == nil && i < len(members); i++ {
			err = d.add(name, members[i])
		}
		return err
	case !search.IsNull(value):
		if d.values[name] == nil {
			d.names = append(d.names, name)
		}
		d.values[name] = append(d.values[name], value)
	}
	return nil
}

func appendValues(out []byte, values []bson.RawValue) []byte {
	if len(values) == 1 {
		return appendValue(out, values[0])
	}
	separator := byte('[')
	for _, value := range values {
		out, separator = appendValue(append(out, separator), value), ','
	}
	return append(out, ']')
}

func appendValue(out []byte, value bson.RawValue) []byte {
	if !value.IsNumber() || fitsAnyNumber(value) {
		return search.AppendScalar(out, value)
	}
	text := search.AppendScalar(nil, value)
	if text[0] == '"' { // not finite
		return append(out, text...)
	}
	if value.Type == bson.TypeDouble { // so that a long field takes a whole one
		text = bytes.TrimSuffix(text, []byte(".0"))
	}
	return search.AppendString(out, string(text))
}

// fitsAnyNumber reports whether even an int field holds a number whole.
func fitsAnyNumber(value bson.RawValue) bool {
	f, ok := value.AsFloat64OK()
	return ok && value.Type != bson.TypeDecimal128 && f == math.Trunc(f) && f >= math.MinInt32 && f <= math.MaxInt32
}
