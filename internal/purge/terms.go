// Package purge is what a purge works out on any database: the terms of a pass, and whether it
// outruns the collection's growth. It does no I/O.
package purge

import (
	"encoding/json"
	"time"

	"example.com/backfill/pipeline"
)

// Kind marks a purge's checkpoint.
const Kind = "purge"

// Terms are what a pass fixes when it begins. They are part of the checkpoint's format.
type Terms struct {
	Cutoff time.Time `json:"cutoff"`
	// Moves says that each pass has a later cutoff.
	Moves bool `json:"moves,omitempty"`
	// Walk names the order that the pass's positions are in; "" is that of the keys.
	Walk string `json:"walk,omitempty"`
	// Archive is the job's folder, which all its passes share; "" if it has none.
	Archive string `json:"archive,omitempty"`
	// Arriving is the new documents a day that the purge will have to delete in their turn.
	Arriving float64 `json:"arriving"`
	// Speed is the deletes a second of the last earlier pass that was long enough to tell.
	Speed float64 `json:"speed,omitempty"`
}

// Stored gives the terms of a checkpoint's pass, if that is a purge's.
func Stored(c pipeline.Checkpoint) (terms Terms, ok bool) {
	return terms, c.Started() && c.Kind == Kind && json.Unmarshal(c.Terms, &terms) == nil
}

// Encode gives a pipeline.Job's Terms.
func (t Terms) Encode() []byte {
	data, _ := json.Marshal(t) // finite numbers, text, and a time that the job file has checked
	return data
}

// growthSpan evens out the days of a week.
const growthSpan = 7 * 24 * time.Hour

// GrowthSince is the start of the time over which new documents are counted. None of them has
// been purged yet.
func GrowthSince(cutoff, now time.Time) time.Time {
	return now.Add(-max(time.Second, min(growthSpan, now.Sub(cutoff))))
}

// PerDay turns a count since [GrowthSince] into Terms.Arriving.
func PerDay(count int64, since, now time.Time) float64 {
	return float64(count) * day.Seconds() / now.Sub(since).Seconds()
}

// Preview is what a pass would do.
type Preview struct {
	Cutoff time.Time `json:"cutoff"`
	Go     int64     `json:"go"`
	Stay   int64     `json:"stay"`
	// Exact is false if the counts come from a sample.
	Exact bool `json:"exact"`
	// Oldest and Newest are among those that go; nil if none was found.
	Oldest   *Document `json:"oldest,omitempty"`
	Newest   *Document `json:"newest,omitempty"`
	Arriving float64   `json:"arriving_per_day"`
}

// Document is a key, as JSON, with the time that the purge goes by.
type Document struct {
	Key  json.RawMessage `json:"key"`
	Time time.Time       `json:"time"`
}
