// Package mongo reads a MongoDB collection for the pipeline: in key order, by key, and through
// its change stream.
package mongo

import (
	"context"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"example.com/backfill/pipeline"
	"example.com/backfill/pipeline/mongodb"
)

// identityEvery is how often a scan makes sure that its collection has not been replaced.
const identityEvery = time.Second

// Scanner is a pipeline.Scanner and a pipeline.Loader.
type Scanner struct {
	coll      *mongodb.Collection
	query     mongodb.Query
	checkedAt time.Time
}

// NewScanner reads what query asks for.
func NewScanner(coll *mongodb.Collection, query mongodb.Query) *Scanner {
	return &Scanner{coll: coll, query: query}
}

// Extent implements pipeline.Scanner.
func (s *Scanner) Extent(ctx context.Context) (extent pipeline.Extent, err error) {
	if extent.At, err = s.coll.Time(ctx); err != nil {
		return extent, err
	}
	if extent.End, err = s.firstKey(ctx, mongodb.Doc("$sort", mongodb.Doc("_id", -1))); err != nil {
		return extent, err
	}
	stats, err := s.coll.Stats(ctx)
	if err != nil {
		return extent, err
	}
	extent.Total = stats.Documents
	return extent, s.coll.CheckSame(ctx)
}

// Scan implements pipeline.Scanner. It finds the page's last key first and then reads up to it,
// so that a filter that matches nothing costs a page of keys and still moves the position.
func (s *Scanner) Scan(ctx context.Context, span pipeline.Span, limit pipeline.Limit) (pipeline.Page, error) {
	last, err := s.firstKey(ctx, append(walk(span), mongodb.Doc("$skip", limit.Keys-1))...)
	if err != nil {
		return pipeline.Page{}, err
	}
	page := pipeline.Page{Next: last, Examined: limit.Keys}
	if last == nil {
		page.Next, page.Last = span.Through, true
	}
	span.Through = page.Next

	records, cut, err := s.coll.Records(ctx, append(walk(span), s.query.Stages(s.coll)...), limit.Bytes)
	switch {
	case err != nil && s.coll.IsDocumentsFault(ctx, s.query, err):
		// Loading by key singles out the documents that the query fails on.
		records, cut, err = s.coll.Records(ctx, append(walk(span), mongodb.Query{}.Stages(s.coll)...), limit.Bytes)
		for _, record := range records {
			page.Refs = append(page.Refs, record.Ref)
		}
	default:
		page.Records = records
	}
	if err != nil {
		return pipeline.Page{}, err
	}
	if cut {
		page.Next, page.Last = pipeline.Position(records[len(records)-1].Key), false
		span.Through = page.Next
	}
	if cut || page.Last {
		if page.Examined, err = s.count(ctx, span); err != nil {
			return pipeline.Page{}, err
		}
	}
	if page.Last || time.Since(s.checkedAt) > identityEvery {
		s.checkedAt = time.Now()
		err = s.coll.CheckSame(ctx)
	}
	return page, err
}

// Load implements pipeline.Loader.
func (s *Scanner) Load(ctx context.Context, refs []pipeline.Ref, maxBytes int) ([]pipeline.Record, []pipeline.Ref, error) {
	return s.coll.Load(ctx, s.query, refs, maxBytes)
}

// Sample picks about n keys at random, or fewer if their documents would pass maxBytes.
func (s *Scanner) Sample(ctx context.Context, n int, maxBytes int64) (keys []pipeline.Key, err error) {
	stats, err := s.coll.Stats(ctx)
	if err != nil {
		return nil, err
	}
	if stats.Bytes > 0 {
		n = max(1, min(n, int(float64(maxBytes)*float64(stats.Documents)/float64(stats.Bytes))))
	}
	err = s.coll.Each(ctx, s.coll.Database, mongodb.Aggregate(s.coll.Name,
		mongodb.Doc("$sample", mongodb.Doc("size", n)), mongodb.Doc("$group", mongodb.Doc("_id", "$_id")),
	), func(doc bson.Raw) bool {
		keys = append(keys, mongodb.KeyOf(doc.Lookup("_id")))
		return true
	})
	return keys, err
}

// walk visits a span's keys in order. A plain $gt would match only keys of its operand's type,
// and so end a scan of mixed keys early; in $expr it compares across types, as the index does.
func walk(span pipeline.Span) []bson.D {
	bound := func(op string, at pipeline.Position) bson.D {
		return mongodb.Doc(op, bson.A{"$_id", mongodb.Literal(mongodb.IDOf(at))})
	}
	bounds := bson.A{bound("$lte", span.Through)}
	if span.After != nil {
		bounds = append(bounds, bound("$gt", span.After))
	}
	return []bson.D{mongodb.Doc("$match", mongodb.Doc("$expr", mongodb.Doc("$and", bounds))), mongodb.Doc("$sort", mongodb.Doc("_id", 1))}
}

// firstKey is the first key that stages yield, or nil.
func (s *Scanner) firstKey(ctx context.Context, stages ...bson.D) (key pipeline.Position, err error) {
	stages = append(stages, mongodb.Doc("$limit", 1), mongodb.Doc("$project", mongodb.Doc("_id", 1)))
	err = s.coll.Each(ctx, s.coll.Database, s.coll.ByID(stages...), func(doc bson.Raw) bool {
		key = pipeline.Position(mongodb.KeyOf(doc.Lookup("_id")))
		return false
	})
	return key, err
}

func (s *Scanner) count(ctx context.Context, span pipeline.Span) (int, error) {
	var counted struct {
		Keys int `bson:"keys"`
	}
	_, err := s.coll.First(ctx, s.coll.Database, s.coll.ByID(walk(span)[0], mongodb.Doc("$count", "keys")), &counted)
	return counted.Keys, err
}
