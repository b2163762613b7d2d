package transform

import (
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/bsonx/bsoncore"
)

// Parse reads text under a format, as DayOf does. If it cannot, problem completes "the text is ...".
// Of a time with no offset, only its day in zone is kept.
func (f Format) Parse(text string, zone *time.Location) (instant time.Time, problem string) {
	return instantOf(bson.RawValue{Type: bson.TypeString, Value: bsoncore.AppendString(nil, text)}, f, zone)
}

// StartOfDay is the instant that DayOf gives for t.
func StartOfDay(t time.Time, zone *time.Location) time.Time { return startOfDay(t, zone) }
