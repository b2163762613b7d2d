package pipeline

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"
)

const (
	defaultBatchSize = 2000
	defaultWorkers   = 2
)

// Pace bounds a pass. Zero values take the defaults.
type Pace struct {
	// These are ceilings; batches and workers size themselves below them.
	BatchSize, Workers int
}

func (p Pace) batchSize() int { return cmp.Or(p.BatchSize, defaultBatchSize) }

// pageSize bounds a read where there is nothing to write, and so little but round trips to pay.
func (p Pace) pageSize() int { return cmp.Or(p.BatchSize, 8*defaultBatchSize) }

// Config is what a Runner needs, whatever it is asked to do.
type Config struct {
	Store Store
	// Parts gives the store of each part, from 1. It may be nil for a job that is never split.
	Parts   func(index int) Store
	Journal Journal
	Rejects Rejects
	// Skips, if set, keeps the skipped documents of a Once task, which no later scan could find.
	Skips   Rejects
	Auditor Auditor
	Gate    Gate
	Ledger  Ledger
	// Schedule may be nil, for a job that can always work.
	Schedule Schedule
	// Holds gives the gate's reasons, for the checkpoint to carry to `status`.
	Holds func() []Hold
	// OnWrite, if set, is told how long each write took.
	OnWrite func(time.Duration)
	// Afterwards, if set, runs under the lease once the work has ended, however it did.
	// Its error takes the place of the work's.
	Afterwards func(ctx context.Context, r *Runner, ended error) error
	Log        *slog.Logger

	// Owner names this process, and must differ from every other's.
	Owner string
	Lease time.Duration
	Pace  Pace
	// MaxDocs is how many documents this run may change; 0 is no limit.
	MaxDocs int64
	// Spent is the part of MaxDocs that an earlier runner of the same command has used.
	Spent int64
	// MaxRejects is the share of rejected documents at which a scan fails; 0 is no limit.
	MaxRejects float64
}

// Runner does one thing to a job under its lease: Run, RunPart, Repair, Undo or Reset.
type Runner struct {
	cfg        Config
	retrier    *retrier
	quota      *quota
	writeSizer *sizer
	crew       *crew
	// saving is held for the length of a save, and counting for that of a count of the rejects.
	saving, counting chan struct{}
	serial           int64

	mu         sync.Mutex
	lease      *tenure
	crowd      *crowd // nil unless this runner is a part
	checkpoint Checkpoint
	// settled is false while the checkpoint's account is still an earlier runner's.
	settled      bool
	prunable     bool
	prunedTo     EntryID
	settledTo    EntryID   // a saved checkpoint covers every entry before it
	timedTo      time.Time // what came before it is in the checkpoint's Worked
	scanned      Counts    // by this run's scan
	written      int64
	meter        meter
	stillWriting bool
}

// NewRunner connects to nothing.
func NewRunner(cfg Config) *Runner {
	cfg.Schedule = cmp.Or(cfg.Schedule, Schedule(always{}))
	// A tenth of the time that a write is allowed, so that a slower moment is no failure.
	writeTarget := cfg.Lease / 30
	r := &Runner{
		cfg:        cfg,
		retrier:    newRetrier(cfg.Log),
		quota:      newQuota(cfg.MaxDocs),
		writeSizer: newSizer(cfg.Pace.batchSize(), writeTarget),
		crew:       newCrew(cfg.Pace, writeTarget),
		saving:     make(chan struct{}, 1),
		counting:   make(chan struct{}, 1),
	}
	r.quota.left = max(0, r.quota.left-cfg.Spent)
	return r
}

// Snapshot is a runner's state at one moment.
type Snapshot struct {
	Checkpoint
	// Leased is false until the runner has the job.
	Leased  bool
	SavedAt time.Time
	Retries int64
	// Written counts the changes made by this runner.
	Written int64
	// StillWriting says that the application was still leaving documents to mend at the end.
	StillWriting bool
	// Parts is set by Overall.
	Parts []PartStatus
}

// Snapshot may be called at any time, from any goroutine.
func (r *Runner) Snapshot() Snapshot {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.snapshot()
}

func (r *Runner) snapshot() Snapshot {
	s := Snapshot{Checkpoint: r.checkpoint.clone(), Leased: r.lease != nil, Written: r.written, StillWriting: r.stillWriting}
	var own, outage []Hold
	s.Retries, outage = r.retrier.status()
	if s.Leased {
		s.SavedAt, own = r.lease.status()
	}
	s.Holds, s.Rate = nil, 0
	if s.State == StateRunning {
		s.Holds, s.Rate = slices.Concat(own, r.cfg.Schedule.Holds(), outage, r.cfg.Holds()), r.meter.rate(s.measured())
	}
	return s
}

// countTime adds to the time that the scan's rate is worked out from. The caller has the lock.
func (r *Runner) countTime() {
	now, c := time.Now(), &r.checkpoint
	_, own := r.lease.status()
	resting := slices.ContainsFunc(append(own, r.cfg.Schedule.Holds()...), func(hold Hold) bool { return hold.Guard != LeaseGuard })
	if c.Phase == PhaseScan && !resting {
		c.Worked += now.Sub(r.timedTo)
	}
	r.timedTo = now
}

func (r *Runner) update(change func(*Checkpoint)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.checkpoint)
}

// hold runs work under the lease, if allowed accepts the stored checkpoint. work returns the
// state to leave the job in.
func (r *Runner) hold(ctx context.Context, allowed func(Checkpoint) error, work func(context.Context) (State, error)) error {
	return r.holdAfter(ctx, allowed, r.prepare, work)
}

// holdAfter is hold with another way to prepare.
func (r *Runner) holdAfter(ctx context.Context, allowed func(Checkpoint) error, prepare func(context.Context) error, work func(context.Context) (State, error)) error {
	lease, err := r.acquire(ctx, r.cfg.Store)
	if err != nil {
		return err
	}
	stored := lease.lease.Checkpoint
	checkpoint, err := ParseCheckpoint(stored)
	if err == nil {
		err = allowed(checkpoint)
	}
	if err != nil {
		// If this fails too, the lease runs out by itself.
		_, _ = r.cfg.Store.Save(ctx, lease.epoch, 1, stored, 0)
		return err
	}
	checkpoint.State, checkpoint.Detail = StateRunning, ""
	r.update(func(c *Checkpoint) { *c, r.lease, r.timedTo = checkpoint, lease, time.Now() })

	working, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// The lease outlasts ctx, for the writes in flight.
	beating, stopBeating := context.WithCancel(context.WithoutCancel(ctx))
	var heart sync.WaitGroup
	heart.Go(func() { stop(r.heartbeat(beating)) })

	var state State
	if err = prepare(working); err == nil {
		state, err = work(working)
		if r.cfg.Afterwards != nil {
			err = cmp.Or(r.cfg.Afterwards(working, r, err), err)
		}
	}
	stopBeating()
	heart.Wait()
	return r.release(ctx, state, err)
}

// prepare settles the past and saves the ledger's baseline, which must precede the first write.
func (r *Runner) prepare(ctx context.Context) error {
	if r.Snapshot().Phase == PhaseSplit {
		// Or those who wait for the lease would take this runner for a part, and wait on.
		r.Enter(PhaseScan)
	}
	parts, err := r.dismissParts(ctx)
	if err != nil {
		return err
	}
	if err := r.settle(ctx, r.lease.epoch, parts); err != nil {
		return err
	}
	if err := r.discard(ctx); err != nil {
		return err
	}
	if err := r.countRejects(ctx); err != nil {
		return err
	}
	return r.Save(ctx)
}

func (r *Runner) release(ctx context.Context, state State, cause error) error {
	if errors.Is(cause, errTakenOver) {
		return cause
	}
	r.update(func(c *Checkpoint) {
		switch {
		case cause == nil:
			c.State, c.Detail = state, ""
		case errors.Is(cause, ErrMaxDocs) || errors.Is(cause, ErrHeld) || errors.Is(cause, ErrJournalShort) || errors.Is(cause, context.Cause(ctx)):
			c.State, c.Detail = StateStopped, cause.Error()
		default:
			c.State, c.Detail = StateFailed, cause.Error()
		}
	})
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.cfg.Lease)
	defer cancel()
	// An unanswered write may yet land, so the next runner must wait until it cannot.
	err := r.retrier.do(ctx, "saving the checkpoint", func() error { return r.save(ctx, r.lease.doubt()) })
	if err != nil && cause != nil {
		r.cfg.Log.Warn("the last checkpoint could not be saved; the next run goes on from the one before", "error", err)
		return cause
	}
	if err != nil {
		return fmt.Errorf("saving the last checkpoint: %w", err)
	}
	return cause
}

// heartbeat saves until ctx ends or the lease cannot be kept.
func (r *Runner) heartbeat(ctx context.Context) error {
	ticker := time.NewTicker(r.lease.renewEvery())
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		// A transient failure shows as a hold once the lease is stale.
		if err := r.save(context.WithoutCancel(ctx), r.cfg.Lease); err != nil && !IsTransient(err) {
			return err
		}
	}
}

// Save makes the checkpoint durable now.
func (r *Runner) Save(ctx context.Context) error {
	return r.retrier.do(ctx, "saving the checkpoint", func() error { return r.save(ctx, r.cfg.Lease) })
}

func (r *Runner) save(ctx context.Context, ttl time.Duration) error {
	r.saving <- struct{}{}
	defer func() { <-r.saving }()

	r.mu.Lock()
	r.countTime()
	checkpoint := r.snapshot().Checkpoint
	settled := r.settled
	if settled {
		checkpoint.Account.Ledger = r.cfg.Ledger.Ledger()
	}
	r.mu.Unlock()
	data, err := json.Marshal(checkpoint)
	if err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, r.lease.writeTime())
	defer cancel()
	sentAt := time.Now()
	r.serial++
	lease, err := r.cfg.Store.Save(ctx, r.lease.epoch, r.serial, data, ttl)
	if errors.Is(err, ErrHeld) {
		return errTakenOver
	}
	if err != nil {
		return err
	}
	r.lease.renewed(lease, sentAt)
	if settled {
		r.prune(ctx, checkpoint.Account)
	}
	return nil
}
