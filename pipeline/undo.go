package pipeline

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
)

// Undo takes the journal's changes back, newest first, and then forgets the run. task finds each
// change's Edit in its record's Note. If documents were rejected, the journal stays for another try.
func (r *Runner) Undo(ctx context.Context, target Target, task Task) error {
	allowed := func(c Checkpoint) error {
		if c.Split != nil {
			c.Unjournalled = 0 // What was journalled is known only once the parts are gathered.
		}
		return c.CanUndo(target)
	}
	return r.hold(ctx, allowed, func(ctx context.Context) (State, error) {
		if err := allowed(r.Snapshot().Checkpoint); err != nil {
			return "", err
		}
		if !r.Snapshot().Started() {
			return StateUndone, nil // Only the wait for the consumers is left.
		}
		r.Enter(PhaseUndo)
		if r.cursor(PhaseUndo).Position == nil {
			r.update(func(c *Checkpoint) {
				c.Undoing, c.Rejected = true, 0
				c.rewind(PhaseUndo)
			})
			if err := r.Save(ctx); err != nil {
				return "", err
			}
			if err := r.tend(ctx, "clearing rejects", r.cfg.Rejects.Drop); err != nil {
				return "", err
			}
		}
		// Ordered, since a document that was mended has several entries.
		if err := r.run(ctx, pass{phase: PhaseUndo, source: journalSource{r.cfg.Journal}, task: task, ordered: true}); err != nil {
			return "", err
		}
		r.update(func(c *Checkpoint) { c.moveCursor(PhaseUndo, func(cursor *Cursor) { cursor.Position = nil }) })
		if c := r.Snapshot(); c.Cursors[PhaseUndo].Examined < c.Undoable {
			return "", fmt.Errorf("%w: it holds %d of the job's %d changes, and those are taken back; "+
				"put the rest back and run this again, or give them up with `backfill reset`", ErrJournalShort, c.Cursors[PhaseUndo].Examined, c.Undoable)
		}
		if r.Snapshot().Rejected > 0 {
			return StateStopped, nil
		}
		return StateUndone, r.forget(ctx, map[Phase]Cursor{PhaseUndo: r.cursor(PhaseUndo)})
	})
}

// Reset forgets the checkpoint, the journal and the rejects. The ledger stays.
func (r *Runner) Reset(ctx context.Context) error {
	return r.hold(ctx, func(Checkpoint) error { return nil }, func(ctx context.Context) (State, error) {
		return "", r.forget(ctx, nil)
	})
}

func (r *Runner) forget(ctx context.Context, shown map[Phase]Cursor) error {
	r.update(func(c *Checkpoint) {
		*c = Checkpoint{Version: checkpointVersion, State: c.State, Kind: c.Kind, Cursors: shown, Account: c.Account}
		c.Account.Discard = true
	})
	if err := r.Save(ctx); err != nil {
		return err
	}
	return r.discard(ctx)
}

// discard finishes what forget began, here or in a runner that died.
func (r *Runner) discard(ctx context.Context) error {
	if !r.Snapshot().Account.Discard {
		return nil
	}
	// An entry that arrived after this would pass for one of the next run's.
	if err := sleep(ctx, r.lease.doubt()); err != nil {
		return err
	}
	err := r.tend(ctx, "discarding the journal", func(ctx context.Context) error {
		if err := r.cfg.Journal.Drop(ctx); err != nil {
			return err
		}
		if r.cfg.Skips != nil {
			if err := r.cfg.Skips.Drop(ctx); err != nil {
				return err
			}
		}
		return r.cfg.Rejects.Drop(ctx)
	})
	r.update(func(c *Checkpoint) { c.Account.Discard = err != nil })
	return err
}

// journalSource gives the kept entries, newest first.
type journalSource struct {
	journal Journal
}

// Read joins small entries, such as mending leaves, up to one that has a key of the page again.
func (s journalSource) Read(ctx context.Context, after Position, limit Limit) (Page, error) {
	id := EntryID(math.MaxInt64)
	if after != nil {
		id = EntryID(binary.BigEndian.Uint64(after))
	}
	page := Page{Next: after}
	named := map[Key]bool{}
	for entries, bytes := 0, 0; entries < limit.Keys && page.Examined < (limit.Keys+1)/2 && bytes < limit.Bytes/2; entries++ {
		entry, err := s.journal.Before(ctx, id)
		if page.Last = entry.ID == 0; err != nil || page.Last {
			return page, err
		}
		if !entry.Keep {
			entry.Changes = nil
		}
		if slices.ContainsFunc(entry.Changes, func(change Change) bool { return named[change.Key] }) {
			break
		}
		for _, change := range entry.Changes {
			page.Refs = append(page.Refs, Ref{Key: change.Key, Note: change.Edit})
			named[change.Key], bytes = true, bytes+change.bytes()
		}
		id, page.Examined = entry.ID, len(page.Refs)
		page.Next = binary.BigEndian.AppendUint64(nil, uint64(id))
	}
	return page, nil
}
