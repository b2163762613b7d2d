package jobfile

import (
	"net"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	defaultMaxRejects      = 0.9
	defaultBrokerFreePct   = 15
	defaultDatabaseFreePct = 10
	defaultOplogHeadroom   = 0.25
	defaultReplicationLag  = 10 * time.Second
	// defaultDocumentSize keeps an event under Kafka Connect's 1 MiB, though its JSON outgrows the BSON.
	defaultDocumentSize = 300 << 10

	shortestDelay = time.Second // the resolution of oplog times
	longestDelay  = 24 * time.Hour

	kafkaFix = "an update needs guards.kafka: give its brokers, topic and max_lag, " +
		"or write `guards: { kafka: none }` if nothing captures this collection's changes"
)

func (p *parser) guards(n *node, updates, onlyIndexes bool) Guards {
	b := p.block(n)
	if updates {
		b.needOneOf(kafkaFix, "kafka")
	}
	if onlyIndexes {
		b.noEffect(indexOnly, "max_rejects")
	}
	guards := Guards{
		Kafka:      p.kafka(b.get("kafka"), b.has("connector")),
		Connector:  p.connector(b),
		PromQL:     p.promQLs(b.get("promql")),
		Database:   p.databaseGuard(p.block(b.get("database"))),
		MaxRejects: p.share(b.get("max_rejects"), defaultMaxRejects),
	}
	for _, disk := range p.items(b.get("disks")) {
		guards.Disks = append(guards.Disks, p.disk(p.block(disk)))
	}
	return guards
}

func (p *parser) kafka(n *node, withConnector bool) *Kafka {
	if n == nil || n.is("none") {
		return nil
	}
	if n.kind != mapping {
		p.expected(n, "a block with brokers, topic and max_lag, or none")
		return nil
	}
	b := p.block(n)
	kafka := &Kafka{
		Brokers:    p.expandedList(b.need("brokers", "[localhost:9092]"), "each broker as host:port, such as localhost:9092", isHostPort),
		Properties: p.expandedPath(b.get("properties")),
		Topic:      p.topic(b.need("topic", "NAME")),
		Groups: p.expandedList(b.get("groups"), "consumer groups' names, or leave it out to watch every group",
			func(name string) bool { return !strings.Contains(name, "://") }),
		MaxLag:          p.count(b.need("max_lag", "50000"), 1, 1e12),
		MinFreeDisk:     p.floor(b.get("min_free_disk"), Floor{Percent: defaultBrokerFreePct}),
		ExpectEvents:    p.boolean(b.get("expect_events"), true),
		MaxDocumentSize: p.size(b.get("max_document_size"), defaultDocumentSize),
	}
	if withConnector && !kafka.ExpectEvents {
		p.refuse(b.get("expect_events"), "guards.kafka.expect_events is false, but guards.connector times the job's events; remove one of the two")
	}
	return kafka
}

func (p *parser) connector(guards *block) *Connector {
	n := guards.get("connector")
	if n == nil {
		return nil
	}
	if guards.get("kafka").is("none") || !guards.mentions("kafka") {
		p.refuse(guards.find("connector").key, "guards.connector needs a guards.kafka block; give its brokers, topic and max_lag, or remove guards.connector")
	}
	b := p.block(n)
	if b.has("url") {
		b.needOneOf("add `name: NAME`, the connector's name in Kafka Connect, or remove url", "name")
	}
	if b.has("name") {
		b.needOneOf("add `url: http://localhost:8083`, Kafka Connect's REST API, or remove name", "url")
	}
	return &Connector{
		MaxDelay: p.duration(b.need("max_delay", "30s"), shortestDelay, longestDelay, 0),
		URL:      p.httpURL(b.get("url")),
		Name:     p.expanded(b.get("name"), "the connector's name in Kafka Connect"),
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
	lag, headroom := b.get("max_replication_lag"), b.get("min_oplog_headroom")
	if parsePercent(headroom.word()) >= 100 {
		p.expected(headroom, "a percentage between 0% and 100%, or none")
	}
	guard := Database{
		MinFreeDisk:      p.floor(b.get("min_free_disk"), Floor{Percent: defaultDatabaseFreePct}),
		MinOplogHeadroom: p.share(headroom, defaultOplogHeadroom),
	}
	if !lag.is("none") {
		guard.MaxReplicationLag = p.duration(lag, shortestDelay, longestDelay, defaultReplicationLag)
	}
	return guard
}

func (p *parser) disk(b *block) Disk {
	path := p.localPath(b.need("path", "/var/lib/kafka"))
	minFree := b.need("min_free", "20GiB")
	if minFree.is("none") {
		p.refuse(minFree, "a disk with min_free: none guards nothing; give a size or a percentage, or remove the disk")
	}
	return Disk{Path: path, MinFree: p.floor(minFree, Floor{})}
}

const wantPath = "a path that is absolute or relative to the job file, without ~"

func (p *parser) localPath(n *node) string {
	path := p.text(n, wantPath)
	if strings.Contains(path, "${") {
		p.expected(n, wantPath)
	}
	return p.absolute(n, path)
}

// expandedPath reads the path of a file of connection settings, or gives "".
func (p *parser) expandedPath(n *node) string {
	if path := p.expanded(n, wantPath); path != "" {
		return p.absolute(n, path)
	}
	return ""
}

func (p *parser) absolute(n *node, path string) string {
	if strings.ContainsAny(path, "\x00\n") {
		// It may be the file's content, which is secret.
		p.refuse(n, "%s is not one line of text; write %s", n.name, wantPath)
	}
	if strings.HasPrefix(path, "~") {
		p.refuse(n, "%s is %s; write %s", n.name, quote(path), wantPath)
	}
	if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(p.dir, path)
}
