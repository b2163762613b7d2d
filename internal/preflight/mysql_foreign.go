package preflight

import (
	"context"
	"database/sql"
	"slices"

	"example.com/backfill/internal/jobfile"
	"example.com/backfill/pipeline/mysql"
)

const foreignCheck = "foreign keys"

// foreignKey is one column of a constraint, by which child refers to parent.
type foreignKey struct{ name, child, parent, column, event, rule string }

// readForeignKeys gives all that the user may see, with their rules for an event.
func readForeignKeys(ctx context.Context, client *mysql.Client, event string) (keys []foreignKey, err error) {
	query := `SELECT r.CONSTRAINT_NAME, CONCAT(r.CONSTRAINT_SCHEMA, '.', r.TABLE_NAME), CONCAT(k.REFERENCED_TABLE_SCHEMA, '.', k.REFERENCED_TABLE_NAME),
		k.REFERENCED_COLUMN_NAME, r.` + event + `_RULE
		FROM information_schema.REFERENTIAL_CONSTRAINTS r JOIN information_schema.KEY_COLUMN_USAGE k USING (CONSTRAINT_SCHEMA, CONSTRAINT_NAME, TABLE_NAME)
		WHERE k.REFERENCED_TABLE_NAME IS NOT NULL ORDER BY 2, 1`
	err = client.Each(ctx, query, nil, func(rows *sql.Rows) error {
		key := foreignKey{event: event}
		err := rows.Scan(&key.name, &key.child, &key.parent, &key.column, &key.rule)
		keys = append(keys, key)
		return err
	})
	return keys, err
}

func (k foreignKey) warning(lost string) Results {
	if k.rule == "RESTRICT" || k.rule == "NO ACTION" {
		return found(foreignCheck, Warn, "%s of %s refers to rows of %s, and a write that would break it will be rejected", k.name, k.child, k.parent)
	}
	return found(foreignCheck, Warn, "%s of %s is ON %s %s: the job changes rows there too, which no guard counts, which %s, "+
		"and which may never reach the binlog or a connector", k.name, k.child, k.event, k.rule, lost)
}

// updatedKeys reports those that refer to a column that update sets, or to any if it is nil.
func updatedKeys(ctx context.Context, table *mysql.Table, update *jobfile.Update) (results Results) {
	keys, err := readForeignKeys(ctx, table.Client, "UPDATE")
	if err != nil {
		return Failed(foreignCheck, err)
	}
	for _, key := range keys {
		if key.parent == table.String() && (update == nil || setsColumn(update, key.column)) {
			results = append(results, key.warning(notUndone)...)
		}
	}
	return withUnseen(ctx, table, results)
}

// deletedKeys follows a delete through every cascade, and fails one that leads back to the table.
func deletedKeys(ctx context.Context, table *mysql.Table) (results Results) {
	keys, err := readForeignKeys(ctx, table.Client, "DELETE")
	if err != nil {
		return Failed(foreignCheck, err)
	}
	paths := map[string]string{table.String(): table.String()}
	for queue := []string{table.String()}; len(queue) > 0; queue = queue[1:] {
		for _, key := range keys {
			if key.parent != queue[0] {
				continue
			}
			path, cascades := paths[key.parent]+" to "+key.child, key.rule == "CASCADE"
			if cascades && key.child == table.String() {
				results = append(results, found(foreignCheck, Fail, "deletes cascade from %s, and so could take rows newer than the cutoff; change the ON DELETE rule of %s", path, key.name)...)
				continue
			}
			results = append(results, key.warning(notArchived)...)
			if cascades && paths[key.child] == "" {
				paths[key.child], queue = path, append(queue, key.child)
			}
		}
	}
	return withUnseen(ctx, table, results)
}

// withUnseen adds how far the results can be trusted. The server hides the keys of a table on which
// the user has no privilege, and MariaDB may also if that is just SELECT.
func withUnseen(ctx context.Context, table *mysql.Table, results Results) Results {
	results = slices.Compact(results)
	held, err := readGrants(ctx, table.Client)
	switch {
	case err != nil:
		return append(results, Failed(foreignCheck, err)...)
	case !slices.ContainsFunc([]string{"REFERENCES", "INSERT", "UPDATE"}, func(p string) bool { return held.allow(p, table.Database, "") }):
		return append(results, found(foreignCheck, Warn, "this user may not see the foreign keys of other tables, so a cascade that changes or deletes "+
			"more rows would go unreported; grant REFERENCES ON %s.* to show them", mysql.Quote(table.Database))...)
	case results == nil:
		return found(foreignCheck, OK, "none in %s, or in another database that this user may see, passes the job's writes on", table.Database)
	}
	return results
}
