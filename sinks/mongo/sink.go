// Package mongo writes changes to a MongoDB collection, many to a statement, each conditional on
// what was read of its document.
package mongo

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"example.com/backfill/pipeline"
	"example.com/backfill/pipeline/mongodb"
)

// Sink is a pipeline.Sink for changes encoded as mongodb.Edit and mongodb.Pins.
type Sink struct {
	coll   *mongodb.Collection
	filter bson.Raw
}

// NewSink repeats filter, if there is one, in every write.
func NewSink(coll *mongodb.Collection, filter bson.Raw) *Sink {
	return &Sink{coll: coll, filter: filter}
}

// Write implements pipeline.Sink.
func (s *Sink) Write(ctx context.Context, changes []pipeline.Change, fence time.Time) (pipeline.Result, error) {
	groups, err := groupAlike(changes)
	if err != nil {
		return pipeline.Result{}, err
	}
	changed, failures, err := s.update(ctx, groups, fence)
	if err != nil || len(failures) == 0 {
		// While a chunk moves, a shard may count a document that it no longer owns.
		return pipeline.Result{Changed: changed, Exact: s.coll.ShardKey == nil}, err
	}

	// A statement stops at its first bad document and does not count those it changed before.
	var singles []group
	for _, failure := range failures {
		for _, member := range groups[failure.Index] {
			singles = append(singles, group{member})
		}
	}
	result := pipeline.Result{Changed: pipeline.Uncounted}
	for len(singles) > 0 {
		some := singles[:min(len(singles), statementKeys)]
		singles = singles[len(some):]
		if _, failures, err = s.update(ctx, some, fence); err != nil {
			return result, err
		}
		for _, failure := range failures {
			result.Rejects = append(result.Rejects, pipeline.Finding{Key: some[failure.Index][0].key, Reason: reason(failure)})
		}
	}
	return result, nil
}

// update sends one statement for each group. failures are the statements that can never succeed.
func (s *Sink) update(ctx context.Context, groups []group, fence time.Time) (changed int, failures []mongo.WriteError, err error) {
	statements := make([]bson.D, len(groups))
	for i, group := range groups {
		statements[i] = s.statement(group, fence)
	}
	reply, err := s.coll.Write(ctx, s.coll.Database,
		bson.D{{Key: "update", Value: s.coll.Name}, {Key: "updates", Value: statements}, {Key: "ordered", Value: false}})
	var partly mongo.WriteException
	if errors.As(err, &partly) && partly.WriteConcernError == nil && !pipeline.IsTransient(err) {
		return 0, partly.WriteErrors, nil
	}
	modified, _ := reply.Lookup("nModified").AsInt64OK()
	return int(modified), nil, err
}

func reason(failure mongo.WriteError) string {
	const validationFailed = 121
	message := mongodb.Explain(failure.Message)
	if details := failure.Details.Lookup("details"); failure.Code == validationFailed && !details.IsZero() {
		return fmt.Sprintf("%s: %s", message, mongodb.JSON(details))
	}
	return message
}
