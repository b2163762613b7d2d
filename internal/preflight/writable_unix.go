//go:build unix

package preflight

import "golang.org/x/sys/unix"

// canWrite asks, since preflight may not try.
func canWrite(dir string) error { return unix.Access(dir, unix.W_OK|unix.X_OK) }
