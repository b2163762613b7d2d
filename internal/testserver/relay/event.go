package relay

import (
	"encoding/json"
	"fmt"

	"github.com/segmentio/kafka-go"
	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
)

// debeziumOps maps the change stream's operation types to Debezium's.
var debeziumOps = map[string]string{"insert": "c", "update": "u", "replace": "u", "delete": "d"}

// documentChanges asks the server for no more than a record needs.
func documentChanges(wholeDocument bool) []bson.M {
	fields := bson.M{"operationType": 1, "clusterTime": 1, "documentKey": 1}
	if wholeDocument {
		fields["fullDocument"] = 1
	}
	return []bson.M{
		{"$match": bson.M{"operationType": bson.M{"$in": []string{"insert", "update", "replace", "delete"}}}},
		{"$project": fields},
	}
}

type payload struct {
	Op     string `json:"op"`
	After  string `json:"after,omitempty"` // Extended JSON
	Source source `json:"source"`
}

type source struct {
	Millis     int64  `json:"ts_ms"`
	Ordinal    uint32 `json:"ord"`
	Database   string `json:"db"`
	Collection string `json:"collection"`
}

func toRecord(collection *mongo.Collection, event bson.Raw) (kafka.Message, error) {
	key, err := bson.MarshalExtJSON(bson.D{{Key: "id", Value: event.Lookup("documentKey", "_id")}}, false, false)
	if err != nil {
		return kafka.Message{}, fmt.Errorf("encode the key of %s: %w", event, err)
	}
	var after []byte
	if document, ok := event.Lookup("fullDocument").DocumentOK(); ok {
		if after, err = bson.MarshalExtJSON(document, false, false); err != nil {
			return kafka.Message{}, fmt.Errorf("encode the document with key %s: %w", key, err)
		}
	}
	seconds, ordinal := event.Lookup("clusterTime").Timestamp()
	value, err := json.Marshal(payload{
		Op:    debeziumOps[event.Lookup("operationType").StringValue()],
		After: string(after),
		Source: source{
			Millis:     int64(seconds) * 1000,
			Ordinal:    ordinal,
			Database:   collection.Database().Name(),
			Collection: collection.Name(),
		},
	})
	return kafka.Message{Key: key, Value: value}, err
}
