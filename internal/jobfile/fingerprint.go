package jobfile

import (
	"crypto/sha256"
	"encoding/hex"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Fingerprint is a hash of what the job changes: its namespace, its filter and its action.
// Checkpoints store it, so the hash of a given job must never change: hash a new
// setting only where a job uses it.
func (j *Job) Fingerprint() string {
	var doc elements
	doc.add("database", stringValue(j.Source.Database))
	doc.add("collection", stringValue(j.Source.Collection))
	if j.Source.Filter != nil {
		doc.add("filter", documentValue(j.Source.Filter))
	}
	if j.Source.Where != "" {
		doc.add("where", stringValue(j.Source.Where))
	}
	switch engine := j.Source.Engine; {
	case j.Update != nil:
		addUpdate(&doc, j.Update, engine)
	case j.Purge != nil:
		addPurge(&doc, j.Purge, engine)
	case j.Sync != nil:
		addSync(&doc, j.Sync)
	}
	sum := sha256.Sum256(doc.document())
	return hex.EncodeToString(sum[:])
}

// canonical gives one spelling to all the names of a field or column.
func (e Engine) canonical(name string) string {
	if e == MySQL {
		return strings.ToLower(name)
	}
	return name
}

func addUpdate(doc *elements, u *Update, engine Engine) {
	byPath := func(a, b Field) int { return strings.Compare(engine.canonical(a.Path), engine.canonical(b.Path)) }
	for _, field := range slices.SortedFunc(slices.Values(u.Set), byPath) {
		addField(doc, field, engine)
	}
	for _, path := range slices.Sorted(slices.Values(u.Unset)) {
		doc.add("unset", stringValue(path))
	}
}

func addField(doc *elements, field Field, engine Engine) {
	doc.add("set", stringValue(engine.canonical(field.Path)))
	switch kind := string(field.Kind); field.Kind {
	case DayOf:
		doc.add(kind, stringValue(engine.canonical(field.From)))
		doc.add("timezone", stringValue(field.Zone.String()))
		doc.add("format", stringValue(field.Format))
		addSourceZone(doc, field.SourceZone)
	case Go:
		doc.add(kind, stringValue(field.Func))
	case SQL:
		doc.add(kind, stringValue(field.SQL))
	case Expr, Default, Value:
		doc.add(kind, field.Value)
	}
}

func addSourceZone(doc *elements, zone *time.Location) {
	if zone != nil {
		doc.add("source_timezone", stringValue(zone.String()))
	}
}

// addPurge leaves out the archive's path, which may be mounted elsewhere on another machine.
func addPurge(doc *elements, purge *Purge, engine Engine) {
	doc.add("purge", stringValue(engine.canonical(purge.By)))
	if purge.Before.IsZero() {
		doc.add("months", integerValue(int64(purge.OlderThan.months())))
		doc.add("seconds", integerValue(int64(purge.OlderThan.fixed()/time.Second)))
	} else {
		doc.add("before", integerValue(purge.Before.Unix()))
	}
	addSourceZone(doc, purge.SourceZone)
	doc.add("archive", booleanValue(purge.Archive != ""))
}

func addSync(doc *elements, sync *Sync) {
	switch to := sync.To; {
	case to.Solr != nil:
		doc.add("solr", stringValue(to.Solr.Name))
	case to.OpenSearch != nil:
		doc.add("opensearch", stringValue(to.OpenSearch.Name))
	case to.Kafka != nil:
		doc.add("kafka", stringValue(to.Kafka.Name))
	default:
		doc.add("file", stringValue(filepath.Base(to.File)))
	}
	byName := func(a, b SyncField) int { return strings.Compare(a.Name, b.Name) }
	for _, field := range slices.SortedFunc(slices.Values(sync.Fields), byName) {
		doc.add("field", stringValue(field.Name))
		doc.add("from", stringValue(field.From))
		doc.add("go", stringValue(field.Func))
		doc.add("clean", stringValue(strings.Join(field.Clean, " ")))
		doc.add("flatten", booleanValue(field.Flatten))
	}
}
