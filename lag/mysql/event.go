package mysql

import (
	"encoding/json"
	"strings"

	"example.com/backfill/lag"
)

// event has the fields of Debezium's change event and of Canal's flat message.
type event struct {
	// Debezium's
	Op     string
	Source struct {
		Millis    int64 `json:"ts_ms"`
		File      *string
		DB, Table string
	}
	// Canal's
	Executed        *int64 `json:"es"`
	IsDDL           *bool
	Database, Table string
	Data            []struct{}
}

// ParseEvent implements [lag.ChangeLog], for Debezium and for Canal.
func (b *Binlog) ParseEvent(payload []byte) (parsed lag.Event, ok bool) {
	var e event
	if json.Unmarshal(payload, &e) != nil {
		return parsed, false
	}
	var database, table string
	switch {
	case e.Source.File != nil && e.Op != "":
		database, table = e.Source.DB, e.Source.Table
		if e.Op != "r" { // read by a snapshot
			parsed.Position = b.position(e.Source.Millis)
		}
	case e.Executed != nil && e.IsDDL != nil:
		database, table = e.Database, e.Table
		parsed.Position = b.position(*e.Executed)
		parsed.Bundle, parsed.Changes = true, len(e.Data)
	default:
		return parsed, false
	}
	// A server may fold names to lower case.
	if !strings.EqualFold(database, b.database) || !strings.EqualFold(table, b.table) {
		parsed.Elsewhere = database + "." + table
	}
	return parsed, true
}

// ParseOffset implements [lag.ChangeLog], for Debezium. An offset from the middle of a snapshot is zero.
func (b *Binlog) ParseOffset(offset []byte) (lag.Position, bool) {
	var stored struct {
		File     *string
		Seconds  int64 `json:"ts_sec"`
		Snapshot json.RawMessage
	}
	if json.Unmarshal(offset, &stored) != nil || stored.File == nil {
		return 0, false
	}
	if stored.Snapshot != nil && string(stored.Snapshot) != "false" {
		return 0, true
	}
	return b.position(stored.Seconds * 1000), true
}

// position places an event by its time, which is that of its commit or of its statement's start.
// Either way, all that was committed before that time lies before the event in the log.
func (b *Binlog) position(millis int64) lag.Position {
	// A session can set its own time. One event from the future would pass all our writes until then.
	if millis <= 0 || millis > int64(b.Head())/1000 {
		return 0
	}
	return lag.Position(millis * 1000)
}
