package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"example.com/backfill/internal/report"
	"example.com/backfill/pipeline"
)

func (p *program) undoCommand() *cobra.Command {
	var flags writeFlags
	command := p.jobCommand("undo", "Take the job's writes back, under the guards", func(ctx context.Context, path string) error {
		return p.write(ctx, path, flags, operation{
			check:    (*connected).checkTarget,
			describe: describeUndo,
			run: func(ctx context.Context, r *pipeline.Runner, found checked) error {
				return r.Undo(ctx, found.work.Job.Target, found.work.Undo)
			},
		})
	})
	flags.register(command)
	return command
}

func describeUndo(c *connected, found checked) (string, error) {
	what := fmt.Sprintf("Job %s will take back %s on %s, leaving fields that the application has changed since, and then discard its journal and checkpoint.",
		c.job.Name, journalled(found.stored), c.collection())
	if found.stored.Unjournalled > 0 {
		what += fmt.Sprintf(" It cannot take back %s made with the journal off.", report.Counted(found.stored.Unjournalled, "change"))
	}
	if len(c.job.Indexes) > 0 {
		what += " Its indexes stay."
	}
	return what, found.stored.CanUndo(found.work.Job.Target)
}

// journalled is the size of the journal, in words.
func journalled(c pipeline.Checkpoint) string {
	if c.State == pipeline.StateRunning {
		// A killed runner wrote more than it last saved.
		return "at least " + report.Counted(c.Undoable, "change")
	}
	return report.Counted(c.Undoable, "change")
}
