// Package mongo writes changes to a MongoDB collection, many to a statement, each conditional on
// what was read of its document.
package mongo

import (
	"context"
	"errors"
	"fmt"
	"slices"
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
	most := statementKeys
	if s.coll.Clustered {
		most = 1
	}
	groups, err := groupAlike(changes, most)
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
		for _, member := range failure.group {
			singles = append(singles, group{member})
		}
	}
	result := pipeline.Result{Changed: pipeline.Uncounted}
	// A few at a time, since the server cuts the messages in a reply that has many.
	for some := range slices.Chunk(singles, statementKeys) {
		if _, failures, err = s.update(ctx, some, fence); err != nil {
			return result, err
		}
		for _, failure := range failures {
			result.Rejects = append(result.Rejects, pipeline.Finding{Key: failure.group[0].key, Reason: failure.reason})
		}
	}
	return result, nil
}

// failure is a statement that can never succeed.
type failure struct {
	group  group
	reason string
}

// Each statement repeats the filter, and its keys once for each value, so a small batch can make
// a large command.
const (
	commandBytes = 4 << 20
	// largestStatement leaves room in 16 MiB for the rest of a command.
	largestStatement = 16<<20 - 8<<10
)

// update sends one statement for each group, in as few commands as will hold them.
func (s *Sink) update(ctx context.Context, groups []group, fence time.Time) (changed int, failures []failure, err error) {
	var command []encoded
	bytes := 0
	flush := func() error {
		modified, failed, err := s.send(ctx, command)
		changed, failures, command, bytes = changed+modified, append(failures, failed...), nil, 0
		return err
	}
	for _, g := range groups {
		statement, err := bson.Marshal(s.statement(g, fence))
		if err != nil {
			return 0, nil, err
		}
		if len(statement) > largestStatement {
			failures = append(failures, failure{g, fmt.Sprintf("with the job's filter, its write comes to %d bytes (limit %d)", len(statement), largestStatement)})
			continue
		}
		if bytes+len(statement) > commandBytes {
			if err := flush(); err != nil {
				return 0, nil, err
			}
		}
		command, bytes = append(command, encoded{g, statement}), bytes+len(statement)
	}
	err = flush()
	return changed, failures, err
}

type encoded struct {
	group     group
	statement bson.Raw
}

func (s *Sink) send(ctx context.Context, command []encoded) (changed int, failures []failure, err error) {
	if len(command) == 0 {
		return 0, nil, nil
	}
	statements := make([]bson.Raw, len(command))
	for i, next := range command {
		statements[i] = next.statement
	}
	reply, err := s.coll.Write(ctx, s.coll.Database,
		bson.D{{Key: "update", Value: s.coll.Name}, {Key: "updates", Value: statements}, {Key: "ordered", Value: false}})
	var partly mongo.WriteException
	if errors.As(err, &partly) && partly.WriteConcernError == nil && !pipeline.IsTransient(err) {
		for _, refused := range partly.WriteErrors {
			failures = append(failures, failure{command[refused.Index].group, reason(refused)})
		}
		return 0, failures, nil
	}
	modified, _ := reply.Lookup("nModified").AsInt64OK()
	return int(modified), nil, err
}

func reason(refused mongo.WriteError) string {
	const validationFailed = 121
	message := mongodb.Explain(refused.Message)
	if details := refused.Details.Lookup("details"); refused.Code == validationFailed && !details.IsZero() {
		return fmt.Sprintf("%s: %s", message, mongodb.JSON(details))
	}
	return message
}
