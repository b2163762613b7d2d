package preflight

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"example.com/backfill/internal/jobfile"
	"example.com/backfill/pipeline/mysql"
)

// MySQLEffects reports the triggers and foreign keys through which a job's writes reach other rows.
func MySQLEffects(ctx context.Context, table *mysql.Table, job *jobfile.Job) Results {
	event, lost := "UPDATE", "undo does not take back"
	if job.Purge != nil {
		event, lost = "DELETE", "no archive holds"
	}
	results := slices.Concat(triggers(ctx, table, event, lost), foreignKeys(ctx, table, job, event, lost))
	if table.BinlogFormat == "STATEMENT" {
		results = append(results, found("binlog", Warn, "binlog_format is STATEMENT, so writes run under REPEATABLE READ and may also lock the gaps "+
			"where rows have gone, and a connector sees no rows; ROW serves better")...)
	}
	return results
}

func triggers(ctx context.Context, table *mysql.Table, event, lost string) (results Results) {
	const check = "triggers"
	names, err := table.Strings(ctx, "SELECT TRIGGER_NAME FROM information_schema.TRIGGERS "+
		"WHERE EVENT_OBJECT_SCHEMA = ? AND EVENT_OBJECT_TABLE = ? AND EVENT_MANIPULATION = ? ORDER BY 1", table.Database, table.Name, event)
	if err != nil {
		return Failed(check, err)
	}
	for _, name := range names {
		results = append(results, found(check, Warn, "the trigger %s runs for each row; what it writes makes more events than the guards count, and is what %s", name, lost)...)
	}
	if results != nil {
		return results
	}
	held, err := readGrants(ctx, table.Client)
	switch {
	case err != nil:
		return Failed(check, err)
	case !held.allow("TRIGGER", table.Database, table.Name):
		return found(check, Warn, "this user may not see the triggers of %s, so any that it has go unreported; look with SHOW TRIGGERS as another, or grant TRIGGER on it", table)
	}
	return found(check, OK, "none runs on %s", event)
}

func foreignKeys(ctx context.Context, table *mysql.Table, job *jobfile.Job, event, lost string) (results Results) {
	const check = "foreign keys"
	query := fmt.Sprintf(`SELECT r.CONSTRAINT_NAME, CONCAT(r.CONSTRAINT_SCHEMA, '.', r.TABLE_NAME), r.%s_RULE, k.REFERENCED_COLUMN_NAME
		FROM information_schema.REFERENTIAL_CONSTRAINTS r JOIN information_schema.KEY_COLUMN_USAGE k USING (CONSTRAINT_SCHEMA, CONSTRAINT_NAME, TABLE_NAME)
		WHERE k.REFERENCED_TABLE_SCHEMA = ? AND k.REFERENCED_TABLE_NAME = ? ORDER BY 2, 1`, event)
	err := table.Each(ctx, query, []any{table.Database, table.Name}, func(rows *sql.Rows) error {
		var name, child, rule, column string
		if err := rows.Scan(&name, &child, &rule, &column); err != nil {
			return err
		}
		if job.Update != nil && !slices.ContainsFunc(job.Update.Set, func(f jobfile.Field) bool { return strings.EqualFold(f.Path, column) }) {
			return nil
		}
		switch {
		case rule == "RESTRICT" || rule == "NO ACTION":
			results = append(results, found(check, Warn, "%s of %s refers to these rows, and each that it still refers to will be rejected", name, child)...)
		case rule == "CASCADE" && child == table.String() && job.Purge != nil:
			results = append(results, found(check, Fail, "%s cascades deletes within %s, and so could take rows newer than the cutoff; change its ON DELETE rule", name, child)...)
		default:
			results = append(results, found(check, Warn, "%s of %s is ON %s %s: the job changes rows there too, which no guard counts, which %s, "+
				"and which may never reach the binlog or a connector", name, child, event, rule, lost)...)
		}
		return nil
	})
	if err == nil && results == nil {
		return found(check, OK, "none passes the job's writes on, among the tables that this user may see")
	}
	return append(slices.Compact(results), Failed(check, err)...)
}
