package mysql

import (
	"fmt"
	"strconv"

	"github.com/dustin/go-humanize"

	"example.com/backfill/pipeline/mysql"
)

// SizeLimit is the largest row, in bytes before or after its edit, that may be changed. A connector
// sends the whole row for any change, and fails on one that Kafka refuses. Zero is no limit.
type SizeLimit int64

// cells is what a query must read, last of all, for check. It is nothing where no row can be too large.
func (l SizeLimit) cells(table *mysql.Table) []string {
	if sql := table.SizeSQL(int64(l)); l > 0 && sql != "" {
		return []string{sql}
	}
	return nil
}

// check takes the values of cells.
func (l SizeLimit) check(values []mysql.Value, edit mysql.Edit) error {
	if len(values) == 0 {
		return nil
	}
	before, _ := strconv.ParseInt(string(values[0]), 10, 64)
	after := before
	for _, column := range edit {
		after += int64(len(column.New) - len(column.Old))
	}
	if size := max(before, after); size > int64(l) {
		return fmt.Errorf("the row takes %s, more than guards.kafka.max_document_size (%s), so its event could stop the connector; "+
			"raise the message limits of the connector and the topic, and then that setting", humanize.IBytes(uint64(size)), humanize.IBytes(uint64(l)))
	}
	return nil
}

// encode refuses an edit that could not be sent to the journal, where escaping may double it.
func encode(table *mysql.Table, edit mysql.Edit) ([]byte, error) {
	encoded := edit.Encode()
	if most := table.MaxPacket / 4; len(encoded) > most {
		return nil, fmt.Errorf("its old and new values come to %d bytes, and the limit is %d, a quarter of the server's max_allowed_packet; raise that", len(encoded), most)
	}
	return encoded, nil
}
