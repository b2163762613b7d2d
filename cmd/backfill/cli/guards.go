package cli

import (
	"time"

	"example.com/backfill/internal/database"
	"example.com/backfill/lag"
)

func (c *connected) newMonitor() *lag.Monitor {
	guards := c.job.Guards
	var monitor *lag.Monitor
	config := c.db.Guards(database.LogReaders{
		Connector: func() (lag.Position, bool) { return monitor.ConnectorPosition() },
		CatchUp:   c.catchUpWaitsAt,
	})
	config.MaxRate, config.Log = c.job.Pace.MaxRate, c.log
	if k := guards.Kafka; k != nil {
		config.Kafka = &lag.KafkaConfig{Brokers: k.Brokers, Topic: k.Topic, Groups: k.Groups, MaxLag: k.MaxLag, MinFreeDisk: lag.Floor(k.MinFreeDisk),
			MayDropEvents: !k.ExpectEvents}
	}
	if connector := guards.Connector; connector != nil {
		config.Connector = &lag.ConnectorConfig{MaxDelay: connector.MaxDelay, URL: connector.URL.Reveal(), Name: connector.Name}
	}
	for _, disk := range guards.Disks {
		config.Probes = append(config.Probes, lag.Disk(disk.Path, lag.Floor(disk.MinFree)))
	}
	monitor = lag.New(c.access.addTo(config))
	return monitor
}

func (c *connected) catchUpWaitsAt() (time.Time, bool) {
	if runner := c.runner.Load(); runner != nil {
		return runner.CatchUpWaitsAt()
	}
	return time.Time{}, false
}
