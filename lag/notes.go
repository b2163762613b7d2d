package lag

import "fmt"

// Notes says, after Preflight, how our events are counted and how exact that is.
func (m *Monitor) Notes() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.backlog == nil || m.backlog.ends == nil {
		return nil
	}
	return []string{m.backlog.describeMethod()}
}

func (b *backlog) describeMethod() string {
	const byTime = "the connector's position is read from the topic's newest records, by their times, " +
		"so max_lag holds beside other writers, unless the connector stops in the middle of one second's writes"
	_, timed := b.timedLog()
	switch {
	case b.produces:
		return "the job writes to the topic itself, so the groups' lag has each record as soon as it is acknowledged"
	case b.mayDrop:
		return fmt.Sprintf("expect_events is false, so the job's events count for %s at most: "+
			"while the connector is down, the backlog can grow by max_lag every %[1]s", droppedAfter)
	case !b.followsPosition():
		return "the job's events are counted from the topic's end offsets, so max_lag is approximate if others write to the topic: " + b.whyNoPosition()
	case b.sight.method == fromConnect:
		return "the connector's position is read from Kafka Connect's offsets, so max_lag holds beside other writers; " +
			"they are up to offset.flush.interval.ms old (60 s by default), which adds to the delay and limits the job to max_lag in that time"
	case b.sight.bundled:
		return "each record holds several rows, so the records are read, and max_lag and the groups' lag count rows; " + byTime
	case b.sight.method == fromRecords && timed:
		return byTime
	case b.sight.method == fromRecords:
		return "the connector's position is read from the topic's newest records, exact to one batch, so max_lag holds beside other writers"
	default:
		return "the topic has no event yet; the connector's position will be read from the first ones, if they are JSON change events"
	}
}

func (b *backlog) whyNoPosition() string {
	switch {
	case b.log == nil:
		return "the database has no log of changes for a connector to have a position in; use a replica set"
	case b.mayDrop:
		return "a connector that may drop our events cannot be timed by them; remove `expect_events: false`"
	default:
		return "the connector's position cannot be read, since " + b.sight.obstacle
	}
}

// topicWarnings catches a wrong topic whose own traffic would pass for ours.
func (m *Monitor) topicWarnings() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if b := m.backlog; b != nil && b.sight.elsewhere != "" {
		return []string{fmt.Sprintf("The newest events on topic %q are from %q, and none is from the job's source. "+
			"Unless they share the topic, correct guards.kafka.topic.", b.topic, b.sight.elsewhere)}
	}
	return nil
}
