package transform

import (
	"fmt"

	"github.com/dustin/go-humanize"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"

	"example.com/backfill/pipeline/mongodb"
)

// SizeLimit is the largest document, in bytes before or after its edit, that may be changed.
// A connector sends the whole document for any change, and fails on one that Kafka refuses.
// Zero is no limit.
type SizeLimit int64

// computed is what a query must compute, last of all, for check.
func (l SizeLimit) computed() []bson.RawValue {
	if l == 0 {
		return nil
	}
	size := bsoncore.NewDocumentBuilder().AppendString("$bsonSize", "$$ROOT").Build()
	return []bson.RawValue{{Type: bson.TypeEmbeddedDocument, Value: size}}
}

// check refuses an edit to a document whose size is its computed value number index.
func (l SizeLimit) check(doc bson.Raw, index string, edit mongodb.Edit) error {
	if l == 0 || len(edit.Fields) == 0 {
		return nil
	}
	before, _ := doc.Lookup(mongodb.ComputedField, index).AsInt64OK()
	after := before
	for _, field := range edit.Fields {
		after += int64(len(field.New.Value) - len(field.Old.Value))
	}
	if size := max(before, after); size > int64(l) {
		return l.exceeded(size)
	}
	return nil
}

func (l SizeLimit) exceeded(size int64) error {
	return fmt.Errorf("at %s the document is over guards.kafka.max_document_size (%s), and its change event could break the connector; "+
		"raise the connector's and the topic's message limits, and then that setting", humanize.IBytes(uint64(size)), humanize.IBytes(uint64(l)))
}

// LimitSize rejects the documents that are over limit and need a change. Call it before Query.
func (u *Update) LimitSize(limit SizeLimit) {
	u.sizeLimit = limit
	u.query.Computed = append(u.query.Computed, limit.computed()...)
}
