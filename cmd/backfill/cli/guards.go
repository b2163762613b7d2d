package cli

import (
	"time"

	"example.com/backfill/internal/database"
	"example.com/backfill/lag"
)

func (c *connected) newMonitor() *lag.Monitor {
	var monitor *lag.Monitor
	config := c.db.Guards(database.LogReaders{
		Connector: func() (lag.Position, bool) { return monitor.ConnectorPosition() },
		CatchUp:   c.catchUpWaitsAt,
	})
	monitor = lag.New(c.access.addTo(config))
	return monitor
}

func (c *connected) catchUpWaitsAt() (time.Time, bool) {
	if runner := c.runner.Load(); runner != nil {
		return runner.CatchUpWaitsAt()
	}
	return time.Time{}, false
}
