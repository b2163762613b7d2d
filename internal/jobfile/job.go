// Package jobfile reads and checks job files. It connects to nothing.
package jobfile

import (
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// Job is a checked job file, with defaults filled in and variables expanded.
type Job struct {
	Name    string
	Source  Source
	State   State
	Update  *Update // nil in a job that only builds indexes
	Indexes []Index
	Guards  Guards
	Pace    Pace
}

// Source names the documents that the job works on.
type Source struct {
	URI        Secret
	Database   string
	Collection string
	Filter     bson.Raw // nil: every document
}

// Namespace is the collection's full name.
func (s Source) Namespace() string { return s.Database + "." + s.Collection }

// State says where the checkpoint lives.
type State struct {
	Database string
	Lease    time.Duration
}

// Update is the change to make to each document.
type Update struct {
	Set   []Field // in the file's order
	Unset []string
	// Marker is the path of the `value` field that tells changed documents from the rest.
	// It is set only for a job that cannot be repeated safely.
	Marker  string
	CatchUp bool
	Follow  bool
	Journal bool
}

// FieldKind says where a field's new value comes from.
type FieldKind string

// The kinds are named by their keys in the job file.
const (
	DayOf   FieldKind = "day_of"
	Expr    FieldKind = "expr"
	Default FieldKind = "default"
	Value   FieldKind = "value"
	Go      FieldKind = "go"
)

// Field is one entry of `update.set`.
type Field struct {
	Path string
	Kind FieldKind

	From   string         // DayOf: the source's path
	Zone   *time.Location // DayOf
	Format string         // DayOf: "", "iso8601", "epoch_seconds" or "epoch_millis"
	Value  bson.RawValue  // Expr, Default, Value
	Func   string         // Go: the registered name
}

// Index is one entry of `indexes`.
type Index struct {
	Name     string // as given, or as the server would name it
	Keys     bson.Raw
	Options  bson.Raw // the other createIndexes options, without name and key; may be nil
	ForQuery *Query
}

// Query is the query that an index is meant to serve.
type Query struct {
	Filter bson.Raw
	Sort   bson.Raw // may be nil
	Limit  int64    // 0: none
}

// Guards are the limits that hold writes.
type Guards struct {
	Kafka     *Kafka     // nil: `kafka: none`, or absent from a job that only builds indexes
	Connector *Connector // nil: absent. Only beside Kafka.
	Database  Database
	Disks     []Disk
	PromQL    []PromQL
	// MaxRejects is the share of rejected documents, above 0 and up to 1, that stops the job. 0: `none`.
	MaxRejects float64
}

// Kafka guards the topic that the collection's changes reach.
type Kafka struct {
	Brokers     []string
	Properties  string // the absolute path of a client.properties; "": no TLS or SASL
	Topic       string
	Groups      []string // empty: discover them
	MaxLag      int64
	MinFreeDisk Floor
	// ExpectEvents is false for a chain whose connector drops the job's changes.
	ExpectEvents    bool
	MaxDocumentSize int64 // bytes; 0: `none`
}

// Connector guards the delay of the connector that fills the topic.
type Connector struct {
	MaxDelay time.Duration
	URL      Secret // Kafka Connect's REST API; "" exactly when Name is
	Name     string
}

// Database guards the database itself.
type Database struct {
	MinFreeDisk       Floor
	MaxReplicationLag time.Duration // 0: `none`
	MinOplogHeadroom  float64       // 0.25 for 25%; 0: `none`
}

// PromQL guards the result of a query. It has at most one way to log in.
type PromQL struct {
	Name    string
	URL     Secret
	Query   string
	Limit   float64
	AtLeast bool // Limit is `min`, not `max`

	Username        string
	Password        Secret
	BearerToken     Secret
	BearerTokenFile string // absolute, or ""
	CAFile          string // absolute, or ""
}

// Disk guards a local file system.
type Disk struct {
	Path    string // absolute
	MinFree Floor
}

// Floor is free space as a size or as a share of the volume. The zero Floor is `none`.
type Floor struct {
	Bytes   int64
	Percent float64 // 15 for 15%
}

// Pace holds the optional ceilings. Zero means not set.
type Pace struct {
	MaxRate   float64
	BatchSize int
	Workers   int
}
