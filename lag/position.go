package lag

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"
)

// method is where the connector's position comes from.
type method int

const (
	noEventYet method = iota
	fromRecords
	fromConnect
	unreadable
)

const (
	// strangersToTell keeps a stray record from hiding a position that has been readable.
	strangersToTell = 3
	// refusalRetry keeps a missing permission from filling the broker's log.
	refusalRetry = 30 * time.Second
)

// sight is what is known of the connector, as of one reading of the topic.
type sight struct {
	method     method
	position   Position // every record up to it is within that reading's end offsets
	obstacle   string   // why a source of the position is of no use, with the fix
	elsewhere  string   // a collection or table that the newest records came from, if none came from ours
	eventBytes float64  // 0 until a record has been seen
	current    bool     // position is that of the newest record of every partition
	bundled    bool     // a record holds any number of changes
	tally      *tally   // of bundled records; nil while none can be ours
	tombstones bool     // a delete is two records: its event and a tombstone
}

// positionReader finds the connector's position in the topic's newest records, or else in Connect.
type positionReader struct {
	log     ChangeLog
	connect *connectAPI    // nil unless the connector is named
	wanted  func() bool    // whether anything waits for a position
	counted func() []int64 // where a count of bundled records goes on

	mu          sync.Mutex // a read that has timed out may overlap the next
	tail        tail
	seen        sight // from records alone
	sawOurs     bool
	strangers   int // records in a row of an unknown form
	retryAt     time.Time
	changeBytes float64 // of bundled records; 0 until some have been counted

	stored      Position
	storedAt    time.Time
	storedErr   error
	storedWorks bool // a refusal is then a worker that restarts
}

func (p *positionReader) read(ctx context.Context, l layout, starts, ends []int64) (sight, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if log, ok := p.log.(TimedLog); ok {
		if err := log.Sync(ctx); err != nil {
			return sight{}, err
		}
	}
	p.tail.note(starts, ends)
	if (p.seen.method != fromRecords || p.wanted()) && !time.Now().Before(p.retryAt) {
		values, err := p.tail.fetch(ctx, l)
		p.parse(values)
		if refusal, ok := errors.AsType[refusedError](err); ok {
			p.seen.method, p.seen.obstacle = unreadable, refusal.Error()
			p.retryAt = time.Now().Add(refusalRetry)
		} else if err != nil {
			return sight{}, err
		}
	}
	s := p.seen
	s.eventBytes, s.tombstones = p.tail.eventBytes(), p.tail.tombstones
	if s.method == unreadable {
		s.bundled = false
		return p.askConnect(ctx, s)
	}
	if s.current = len(p.tail.due()) == 0; s.bundled {
		return p.addTally(ctx, s, l, starts, ends)
	}
	return s, nil
}

func (p *positionReader) addTally(ctx context.Context, s sight, l layout, starts, ends []int64) (_ sight, err error) {
	if from := p.counted(); from != nil && p.wanted() {
		if s.tally, err = p.count(ctx, l, from, starts, ends); err != nil {
			return sight{}, err
		}
		if s.tally.changes > 0 {
			p.changeBytes = float64(s.tally.bytes) / float64(s.tally.changes)
		}
	}
	s.eventBytes = cmp.Or(p.changeBytes, s.eventBytes)
	return s, nil
}

func (p *positionReader) parse(values [][]byte) {
	known := false
	for _, value := range values {
		event, ok := p.log.ParseEvent(withoutEnvelope(value))
		if !ok {
			continue
		}
		known, p.sawOurs = true, p.sawOurs || event.Elsewhere == ""
		if p.seen.elsewhere = event.Elsewhere; p.sawOurs {
			p.seen.elsewhere = ""
		}
		p.seen.position, p.seen.bundled = max(p.seen.position, event.Position), event.Bundle
	}
	switch p.strangers += len(values); {
	case known:
		p.seen.method, p.seen.obstacle, p.strangers = fromRecords, "", 0
	case p.strangers >= strangersToTell || p.strangers > 0 && p.seen.method != fromRecords:
		p.seen.method = unreadable
		p.seen.obstacle = "the topic's newest records are not JSON with a position in it; have the connector write whole change events as JSON"
	}
}

// askConnect returns the position that it was told last time, which is older than the
// end offsets that it goes with.
func (p *positionReader) askConnect(ctx context.Context, s sight) (sight, error) {
	if p.connect == nil {
		s.obstacle += ", or set url and name under guards.connector to read it from Kafka Connect"
		return s, nil
	}
	s.position = max(s.position, p.stored)
	if time.Since(p.storedAt) >= probeInterval {
		p.storedAt = time.Now()
		p.stored, p.storedErr = p.connect.position(ctx, p.log)
		p.storedWorks = p.storedWorks || p.storedErr == nil
	}
	if refusal, ok := errors.AsType[refusedError](p.storedErr); ok && !p.storedWorks {
		s.obstacle = fmt.Sprintf("%s; and %s", s.obstacle, refusal)
		return s, nil
	}
	s.method = fromConnect
	return s, p.storedErr
}

// refusedError is an answer that asking again will not change.
type refusedError string

func (e refusedError) Error() string { return string(e) }

// withoutEnvelope unwraps what Connect's JSON converter adds: a schema beside the
// payload, and quotes around a payload that was JSON text already.
func withoutEnvelope(value []byte) []byte {
	var envelope struct{ Schema, Payload json.RawMessage }
	if json.Unmarshal(value, &envelope) == nil && envelope.Schema != nil && envelope.Payload != nil {
		value = envelope.Payload
	}
	var text string
	if json.Unmarshal(value, &text) == nil {
		return []byte(text)
	}
	return value
}
