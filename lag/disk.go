package lag

import (
	"context"
	"fmt"

	"github.com/shirou/gopsutil/v4/disk"
)

// Disk guards the free space of the local file system that holds path.
// With the zero Floor it returns nil, which [New] leaves out.
func Disk(path string, floor Floor) Probe {
	if floor == (Floor{}) {
		return nil
	}
	return diskProbe{path: path, floor: floor}
}

type diskProbe struct {
	path  string
	floor Floor
}

func (p diskProbe) Name() (guard, subject string) { return GuardDisk, p.path }

func (p diskProbe) Read(ctx context.Context) ([]Reading, error) {
	usage, err := disk.UsageWithContext(ctx, p.path)
	if err != nil {
		return nil, fmt.Errorf("%w; check that this path under guards.disks exists on this machine", err)
	}
	volume := Volume{Name: p.path, Free: int64(usage.Free), Total: int64(usage.Total)}
	return []Reading{volume.Reading(p.floor)}, nil
}
