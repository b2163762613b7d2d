package preflight

import (
	"context"

	"example.com/backfill/lag"
)

// Guards reads each guard once.
func Guards(ctx context.Context, monitor *lag.Monitor) Results {
	warnings, err := monitor.Preflight(ctx)
	results := Failed("guards", err)
	if err == nil {
		results = found("guards", OK, "every guard can be read")
		for _, note := range monitor.Notes() {
			results = append(results, found("backlog", OK, "%s", note)...)
		}
	}
	for _, warning := range warnings {
		results = append(results, found("guards", Warn, "%s", warning)...)
	}
	return results
}
