package mysql

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"example.com/backfill/pipeline"
	"example.com/backfill/pipeline/mysql"
)

const journalColumns = "id BIGINT PRIMARY KEY, phase VARBINARY(32) NOT NULL, keep BOOL NOT NULL, indexed BOOL NOT NULL, changes LONGBLOB NOT NULL"

// Journal is a pipeline.Journal with one row for each entry.
type Journal struct {
	table
}

// Journal is the job's journal.
func (s *Store) Journal() Journal { return Journal{s.table("journal", journalColumns)} }

// Put implements pipeline.Journal.
func (j Journal) Put(ctx context.Context, entry pipeline.Entry, fence time.Time) error {
	stored, err := j.write(ctx, "REPLACE INTO "+j.String()+" SELECT ?, ?, ?, ?, ? FROM DUAL WHERE NOW(6) < "+mysql.TimeLiteral(fence.UTC()),
		int64(entry.ID), string(entry.Phase), entry.Keep, entry.Indexed, pipeline.PackChanges(entry.Changes))
	if err == nil && stored == 0 {
		return pipeline.Transient(errors.New("the write reached the server too late for the lease"))
	}
	return err
}

// Before implements pipeline.Journal.
func (j Journal) Before(ctx context.Context, id pipeline.EntryID) (entry pipeline.Entry, err error) {
	var packed []byte
	err = j.get(ctx, "SELECT id, phase, keep, indexed, changes FROM "+j.String()+" WHERE id < ? ORDER BY id DESC LIMIT 1",
		[]any{int64(id)}, &entry.ID, &entry.Phase, &entry.Keep, &entry.Indexed, &packed)
	if err != nil || entry.ID == 0 {
		return pipeline.Entry{}, err
	}
	entry.Changes, err = pipeline.UnpackChanges(packed)
	return entry, err
}

// Touched implements pipeline.Journal. It reads every indexed entry, which no job file for MySQL makes.
func (j Journal) Touched(ctx context.Context, keys []pipeline.Key) (map[pipeline.Key]bool, error) {
	wanted, touched := slices.Sorted(slices.Values(keys)), map[pipeline.Key]bool{}
	err := j.each(ctx, "SELECT changes FROM "+j.String()+" WHERE indexed", nil, func(rows *sql.Rows) error {
		var packed sql.RawBytes
		if err := rows.Scan(&packed); err != nil {
			return err
		}
		changes, err := pipeline.UnpackChanges(packed)
		for _, change := range changes {
			if _, found := slices.BinarySearch(wanted, change.Key); found {
				touched[change.Key] = true
			}
		}
		return err
	})
	return touched, err
}

// Prune implements pipeline.Journal.
func (j Journal) Prune(ctx context.Context, from, to pipeline.EntryID) error {
	return j.delete(ctx, "id >= ? AND id < ? AND NOT keep", int64(from), int64(to))
}

// Size is the journal's size in bytes, as the server estimates it.
func (j Journal) Size(ctx context.Context) (size int64, err error) {
	err = j.get(ctx, "SELECT IFNULL(DATA_LENGTH, 0) FROM information_schema.TABLES WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?",
		[]any{j.database, j.name}, &size)
	return size, err
}
