package pipeline

import "time"

// CatchUpWaitsAt gives the time of the feed's position while holding writes could keep it in the
// database's log: during the scan, until a round is overdue. An overdue round is waiting at the
// gate with documents to mend, or inherited its position from a run that stopped. Holding would
// stall it for ever, where losing the position costs only a second scan.
func (r *Runner) CatchUpWaitsAt() (at time.Time, waits bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	cursor := r.checkpoint.Cursors[PhaseCatchUp]
	scanning := r.checkpoint.State == StateRunning && r.checkpoint.Phase == PhaseScan
	return cursor.AsOf, scanning && cursor.Position != nil && time.Since(cursor.AsOf) < 2*r.roundTime()
}
