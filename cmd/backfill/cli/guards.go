package cli

import "example.com/backfill/lag"

func (c *connected) newMonitor() *lag.Monitor {
	guards := c.job.Guards
	config := lag.Config{MaxRate: c.job.Pace.MaxRate, Probes: c.db.Probes, Log: c.log}
	if k := guards.Kafka; k != nil {
		config.Kafka = &lag.KafkaConfig{Brokers: k.Brokers, Topic: k.Topic, Groups: k.Groups, MaxLag: k.MaxLag, MinFreeDisk: lag.Floor(k.MinFreeDisk)}
	}
	for _, disk := range guards.Disks {
		config.Probes = append(config.Probes, lag.Disk(disk.Path, lag.Floor(disk.MinFree)))
	}
	return lag.New(config)
}
