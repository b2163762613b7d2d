// Command bench times the whole backfill process beside other ways to do the same work, on real
// servers. Each contender gets fresh, identical data, the order alternates, and every result is
// checked. Its arguments name the races to run; with none it runs the default ones.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"syscall"
)

var rounds = flag.Int("rounds", 5, "times to run each contender")

// races are in the order of the manual's table.
var races = []race{
	dayRace("update", 200_000),
	pacedRace(),
	purgeRace("purge", 2_100_000, 1_600_000),
	syncRace("sync", 350_000),
	syncMemoryRace("sync-memory", 4000),
	mysqlUpdateRace(),
	mysqlPurgeRace("mysql-purge", false),
	mysqlPurgeRace("mysql-purge-archive", true),
}

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := run(ctx, flag.Args())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, names []string) error {
	var known []string
	for _, r := range races {
		known = append(known, r.name)
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("there is no race %q; choose from %v", name, known)
		}
	}
	track, err := openTrack(ctx)
	if err != nil {
		return err
	}
	defer track.close()
	fmt.Printf("%d cores, %s/%s; medians, with the least and the most\n", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH)
	for _, r := range races {
		if slices.Contains(names, r.name) || len(names) == 0 && !r.optional {
			if err := r.hold(ctx, track); err != nil {
				return fmt.Errorf("%s: %w", r.name, err)
			}
		}
	}
	return nil
}
