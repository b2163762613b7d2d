// Package mysql is what the adapters for MySQL and MariaDB share: the connection, the description
// of a table, and the encoding of keys, rows and edits.
package mysql

import (
	"context"
	"database/sql"
)

// Client is one job's use of a server.
type Client struct {
	DB      *sql.DB
	MariaDB bool
	// AfterWrite, if set, is called after every write that may have changed the job's rows.
	AfterWrite func(context.Context) error
}
