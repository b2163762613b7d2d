package file

import (
	"fmt"
	"os"

	"github.com/gofrs/flock"

	"example.com/backfill/pipeline"
)

// lockPath is not the output itself, since on Windows a lock would keep our own writes out.
func (s *Sink) lockPath() string { return s.beside("backfill-lock") }

// takeLock keeps out a runner that has lost its lease and does not know it yet.
func (s *Sink) takeLock() error {
	if s.lock != nil {
		return nil
	}
	lock := flock.New(s.lockPath(), flock.SetFlag(os.O_RDWR|os.O_CREATE), flock.SetPermissions(private))
	locked, err := lock.TryLock()
	if err != nil {
		return explain(err)
	}
	if !locked || !stillNamed(lock) {
		_ = lock.Close()
		return pipeline.Transient(fmt.Errorf("another process is writing %s, perhaps an earlier run that is frozen; the job goes on once it has ended", s.cfg.Path))
	}
	s.lock = lock
	return nil
}

// stillNamed is false for a lock that its last holder removed just as we opened it.
func stillNamed(lock *flock.Flock) bool {
	held, heldErr := lock.Stat()
	named, namedErr := os.Stat(lock.Path())
	return heldErr == nil && namedErr == nil && os.SameFile(held, named)
}

func (s *Sink) dropLock() {
	if s.lock != nil {
		_ = os.Remove(s.lockPath()) // one that stays is used again
		_ = s.lock.Close()
		s.lock = nil
	}
}

// inUse makes no file.
func (s *Sink) inUse() bool {
	lock := flock.New(s.lockPath(), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	locked, err := lock.TryRLock()
	return err == nil && !locked
}
