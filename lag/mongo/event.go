package mongo

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"example.com/backfill/lag"
)

// event has the fields of both connectors' events.
type event struct {
	// Debezium's
	Op     string
	Source struct {
		Millis         int64 `json:"ts_ms"`
		Ord            *int64
		DB, Collection string
	}
	// The MongoDB connector's
	OperationType string
	ID            json.RawMessage `json:"_id"`
	ClusterTime   json.RawMessage
	NS            struct{ DB, Coll string }
}

// ParseEvent implements [lag.ChangeLog], for Debezium and for MongoDB's own connector.
func (l ChangeLog) ParseEvent(payload []byte) (parsed lag.Event, ok bool) {
	var e event
	if json.Unmarshal(payload, &e) != nil {
		return parsed, false
	}
	switch {
	case e.Source.Ord != nil && e.Op == "r": // read by a snapshot
	case e.Source.Ord != nil:
		parsed.Position = secondsPosition(e.Source.Millis/1000, *e.Source.Ord)
	case e.OperationType != "" && strings.Contains(string(e.ID), "copyingData"): // likewise
	case e.OperationType != "":
		if parsed.Position = cmp.Or(extendedJSONPosition(e.ClusterTime), jsonTokenPosition(e.ID)); parsed.Position == 0 {
			return parsed, false
		}
	default:
		return parsed, false
	}
	database, collection := cmp.Or(e.Source.DB, e.NS.DB), cmp.Or(e.Source.Collection, e.NS.Coll)
	if collection != "" && (database != l.Collection.Database().Name() || collection != l.Collection.Name()) {
		parsed.Elsewhere = database + "." + collection
	}
	return parsed, true
}

// ParseOffset implements [lag.ChangeLog]. An offset from the middle of a snapshot is zero.
func (ChangeLog) ParseOffset(offset []byte) (lag.Position, bool) {
	var stored struct {
		// Debezium's. After a heartbeat, only the token has a time.
		Sec, Ord *int64
		Token    string `json:"resume_token"`
		// The MongoDB connector's
		ID   json.RawMessage `json:"_id"`
		Copy json.RawMessage
	}
	if json.Unmarshal(offset, &stored) != nil {
		return 0, false
	}
	if stored.Sec != nil && stored.Ord != nil {
		return cmp.Or(secondsPosition(*stored.Sec, *stored.Ord), debeziumTokenPosition(stored.Token)), true
	}
	at := cmp.Or(debeziumTokenPosition(stored.Token), jsonTokenPosition(stored.ID))
	return at, at != 0 || stored.Copy != nil
}

func secondsPosition(seconds, ordinal int64) lag.Position {
	if seconds <= 0 || ordinal < 0 {
		return 0
	}
	return position(bson.Timestamp{T: uint32(seconds), I: uint32(ordinal)})
}

// decodeMaybeQuoted decodes JSON that a converter may have made into a string. It leaves
// into as it is if the JSON has another form.
func decodeMaybeQuoted[T any](data []byte, into *T) {
	var text string
	if json.Unmarshal(data, &text) == nil {
		data = []byte(text)
	}
	_ = json.Unmarshal(data, into)
}

func extendedJSONPosition(data []byte) lag.Position {
	var value struct {
		Timestamp struct{ T, I int64 } `json:"$timestamp"`
	}
	decodeMaybeQuoted(data, &value)
	return secondsPosition(value.Timestamp.T, value.Timestamp.I)
}

func jsonTokenPosition(data []byte) lag.Position {
	var token struct {
		Data string `json:"_data"`
	}
	decodeMaybeQuoted(data, &token)
	return tokenPosition(token.Data)
}

// debeziumTokenPosition reads the token's BSON in base64, or in older versions its bare data.
func debeziumTokenPosition(token string) lag.Position {
	if document, err := base64.StdEncoding.DecodeString(token); err == nil && bson.Raw(document).Validate() == nil {
		token, _ = bson.Raw(document).Lookup("_data").StringValueOK()
	}
	return tokenPosition(token)
}

// tokenPosition reads a resume token's data: in hex, the byte 0x82 and then a cluster time.
func tokenPosition(data string) lag.Position {
	digits, ok := strings.CutPrefix(data, "82")
	if !ok || len(digits) < 16 {
		return 0
	}
	at, _ := strconv.ParseUint(digits[:16], 16, 64) // 0 if it is not hex
	return lag.Position(at)
}
