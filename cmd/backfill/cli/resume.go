package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"example.com/backfill/internal/report"
	"example.com/backfill/pipeline"
)

func (p *program) resumeCommand() *cobra.Command {
	return p.jobCommand("resume", "Lift a pause; guards still hold", func(ctx context.Context, path string) error {
		return p.withJob(ctx, path, func(c *connected) error {
			if err := c.db.Store.SetPaused(ctx, false); err != nil {
				return err
			}
			status, err := c.status(ctx)
			if err != nil {
				return err
			}
			message := fmt.Sprintf("Job %s is not paused.", c.job.Name)
			if status.State != pipeline.StateRunning && status.State != report.StateHeld {
				message += " Nothing is running it; `backfill run` does."
			}
			for _, hold := range status.Holds {
				message += fmt.Sprintf(" The guard %s still holds it: %s", hold.Guard, hold.Reason)
			}
			c.print(report.Message{Type: "resume", Job: c.job.Name, Message: message})
			return nil
		})
	})
}
