package jobfile

import (
	"net"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

const (
	defaultMaxRejects      = 0.9
	defaultBrokerFreePct   = 15
	defaultDatabaseFreePct = 10

	kafkaFix = "an update needs guards.kafka: give its brokers, topic and max_lag, " +
		"or write `guards: { kafka: none }` if nothing captures this collection's changes"
)

func (p *parser) guards(n *node, updates, onlyIndexes bool) Guards {
	b := p.block(n)
	b.unsupported("connector", "promql")
	if updates {
		b.needOneOf(kafkaFix, "kafka")
	}
	if onlyIndexes {
		b.noEffect(indexOnly, "max_rejects")
	}
	guards := Guards{
		Kafka:      p.kafka(b.get("kafka")),
		Database:   p.databaseGuard(p.block(b.get("database"))),
		MaxRejects: p.share(b.get("max_rejects"), defaultMaxRejects),
	}
	for _, disk := range p.items(b.get("disks")) {
		guards.Disks = append(guards.Disks, p.disk(p.block(disk)))
	}
	return guards
}

func (p *parser) kafka(n *node) *Kafka {
	if n == nil || n.is("none") {
		return nil
	}
	if n.kind != mapping {
		p.expected(n, "a block with brokers, topic and max_lag, or none")
		return nil
	}
	b := p.block(n)
	b.unsupported("properties")
	return &Kafka{
		Brokers: p.expandedList(b.need("brokers", "[localhost:9092]"), "each broker as host:port, such as localhost:9092", isHostPort),
		Topic:   p.topic(b.need("topic", "NAME")),
		Groups: p.expandedList(b.get("groups"), "consumer groups' names, or leave it out to watch every group",
			func(name string) bool { return !strings.Contains(name, "://") }),
		MaxLag:      p.count(b.need("max_lag", "50000"), 1, 1e12),
		MinFreeDisk: p.floor(b.get("min_free_disk"), Floor{Percent: defaultBrokerFreePct}),
	}
}

func isHostPort(address string) bool {
	host, port, err := net.SplitHostPort(address)
	if err != nil || host == "" || strings.ContainsAny(host, " /@") {
		return false
	}
	number, err := strconv.ParseUint(port, 10, 16)
	return err == nil && number > 0
}

var topicPattern = regexp.MustCompile(`^[\w.-]{1,249}$`)

func (p *parser) topic(n *node) string {
	const want = "one topic's name: letters, digits, dots, underscores and hyphens"
	topic := p.expanded(n, want)
	if topic != "" && !topicPattern.MatchString(topic) {
		p.refuse(n, "%s is %s; write %s", n.name, quote(topic), want)
	}
	return topic
}

func (p *parser) databaseGuard(b *block) Database {
	b.unsupported("max_replication_lag")
	return Database{MinFreeDisk: p.floor(b.get("min_free_disk"), Floor{Percent: defaultDatabaseFreePct})}
}

func (p *parser) disk(b *block) Disk {
	path := p.localPath(b.need("path", "/var/lib/kafka"))
	minFree := b.need("min_free", "20GiB")
	if minFree.is("none") {
		p.refuse(minFree, "a disk with min_free: none guards nothing; give a size or a percentage, or remove the disk")
	}
	return Disk{Path: path, MinFree: p.floor(minFree, Floor{})}
}

func (p *parser) localPath(n *node) string {
	const want = "a path that is absolute or relative to the job file, without ~"
	path := p.text(n, want)
	if strings.HasPrefix(path, "~") || strings.Contains(path, "${") || strings.Contains(path, "\x00") {
		p.expected(n, want)
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(p.dir, path)
}
