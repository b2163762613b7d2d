package preflight

import (
	"context"
	"database/sql"
	"regexp"
	"slices"
	"strings"

	"example.com/backfill/internal/jobfile"
	"example.com/backfill/pipeline/mysql"
)

// What becomes of the writes that a job's own set off. Each completes "which ...".
const (
	notUndone   = "undo does not take back"
	notArchived = "no archive holds"
)

// MySQLEffects reports the triggers and foreign keys through which a job's writes reach other rows.
func MySQLEffects(ctx context.Context, table *mysql.Table, job *jobfile.Job) (results Results) {
	const uncounted = "runs for each row; what it writes makes more events than the guards count, and is what "
	if job.Purge == nil {
		results = append(triggers(ctx, table, "UPDATE", uncounted+notUndone, job.Update), updatedKeys(ctx, table, job.Update)...)
	} else {
		results = append(triggers(ctx, table, "DELETE", uncounted+notArchived, nil), deletedKeys(ctx, table)...)
		if job.Purge.Archive != "" {
			results = slices.Concat(results, triggers(ctx, table, "INSERT", onRestore, nil).At(Warn))
		}
	}
	if table.BinlogFormat == "STATEMENT" {
		results = append(results, found("binlog", Warn, "binlog_format is STATEMENT, so writes run under REPEATABLE READ and may also lock the gaps "+
			"where rows have gone, and a connector sees no rows; ROW serves better")...)
	}
	// Triggers that are hidden are reported once.
	seen := map[Result]bool{}
	return slices.DeleteFunc(results, func(result Result) (repeated bool) {
		repeated, seen[result] = seen[result], true
		return repeated
	})
}

const onRestore = "runs for each row that is restored, and may change it or write elsewhere; drop it meanwhile if rows must come back exactly"

// MySQLUndoEffects is MySQLEffects for an undo. restores says that it is a purge's.
func MySQLUndoEffects(ctx context.Context, table *mysql.Table, job *jobfile.Job, restores bool) Results {
	if restores {
		return triggers(ctx, table, "INSERT", onRestore, nil)
	}
	const onUndo = "runs for each row that undo puts back, and may change it or write elsewhere"
	return append(triggers(ctx, table, "UPDATE", onUndo, nil), updatedKeys(ctx, table, job.Update)...)
}

// triggers warns that each has the effect, and fails one that overrules update, which may be nil.
func triggers(ctx context.Context, table *mysql.Table, event, effect string, update *jobfile.Update) (results Results) {
	const check = "triggers"
	const query = "SELECT TRIGGER_NAME, IFNULL(ACTION_STATEMENT, '') FROM information_schema.TRIGGERS " +
		"WHERE EVENT_OBJECT_SCHEMA = ? AND EVENT_OBJECT_TABLE = ? AND EVENT_MANIPULATION = ? ORDER BY 1"
	err := table.Each(ctx, query, []any{table.Database, table.Name, event}, func(rows *sql.Rows) error {
		var name, body string
		err := rows.Scan(&name, &body)
		results = append(results, found(check, Warn, "the trigger %s %s", name, effect)...)
		for _, column := range assigned(body) {
			if update != nil && setsColumn(update, column) {
				results = append(results, found(check, Fail, "the trigger %s assigns %s, so a row would not hold what the job wrote, and undo could not "+
					"take it back; drop the trigger while the job runs, or set another column", name, column)...)
			}
		}
		return err
	})
	if err != nil || results != nil {
		return append(results, Failed(check, err)...)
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

func setsColumn(update *jobfile.Update, column string) bool {
	return slices.ContainsFunc(update.Set, func(f jobfile.Field) bool { return strings.EqualFold(f.Path, column) })
}

const sqlComment = `(?s)/\*.*?\*/|(?:#|--[ \t])[^\n]*`

var (
	tokenOrComment = regexp.MustCompile(sqlComment + "|" + sqlToken.String())
	wholeComment   = regexp.MustCompile(`^(?:` + sqlComment + `)`)
)

// assigned lists the columns of NEW that a trigger's body sets, as only a BEFORE trigger may.
func assigned(body string) (columns []string) {
	tokens := slices.DeleteFunc(tokenOrComment.FindAllString(strings.ToLower(body), -1), wholeComment.MatchString)
	depth := 0
	for i, token := range tokens[:max(0, len(tokens)-4)] {
		switch next := tokens[i+1:]; {
		case token == "(":
			depth++
		case token == ")":
			depth--
		case depth == 0 && (token == "set" || token == ",") && bareName(next[0]) == "new" && next[1] == "." && (next[3] == "=" || next[3] == ":"):
			columns = append(columns, bareName(next[2]))
		}
	}
	return columns
}
