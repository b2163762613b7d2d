package pipeline

import "context"

// runCopies is runFlow for a pass that would write again whatever its position does not cover.
// Under Config.MaxDocs it ends a batch where the quota does, so that the next run sends other documents.
func (r *Runner) runCopies(ctx context.Context, p pass) error {
	source := p.source
	for {
		rationed := &rationed{Source: source, left: r.quota.remaining(), scans: p.phase == PhaseScan}
		if p.source = source; rationed.left > 0 {
			p.source = rationed
		}
		// Rejects use no quota. With none left, the first change ends the run.
		if err := r.runFlow(ctx, p); err != nil || !rationed.cut {
			return err
		}
	}
}

// rationed ends a source once it has named so many documents.
type rationed struct {
	Source
	left int64
	// scans says that positions are keys, and that a page may pass many keys for one document.
	scans bool
	// cut is set if there was more to read.
	cut bool
}

func (s *rationed) Read(ctx context.Context, after Position, limit Limit) (Page, error) {
	if !s.scans {
		limit.Keys = int(min(int64(limit.Keys), s.left))
	}
	page, err := s.Source.Read(ctx, after, limit)
	if err != nil {
		return page, err
	}
	if s.scans && int64(len(page.Records)+len(page.Refs)) > s.left {
		page = page.first(int(s.left))
	}
	if s.left -= int64(len(page.Records) + len(page.Refs)); s.left <= 0 && !page.Last {
		page.Last, s.cut = true, true
	}
	return page, nil
}

// first cuts a scan's page after n documents, but never between two with one key. The keys that
// it passed on the way to them go uncounted.
func (p Page) first(n int) Page {
	if len(p.Records) == 0 {
		return Page{Refs: p.Refs[:n], Examined: n, Next: Position(p.Refs[n-1].Key)}
	}
	for n < len(p.Records) && p.Records[n].Key == p.Records[n-1].Key {
		n++
	}
	return Page{Records: p.Records[:n], Examined: n, Next: Position(p.Records[n-1].Key)}
}

func (q *quota) remaining() int64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.left
}
