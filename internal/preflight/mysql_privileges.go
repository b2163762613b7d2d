package preflight

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"example.com/backfill/internal/jobfile"
	"example.com/backfill/pipeline/mysql"
)

// MySQLPrivileges checks that the server takes writes, and that the user may make the job's.
// restores says that the command undoes a purge. docs/mysql.md has the same as GRANT statements.
func MySQLPrivileges(ctx context.Context, client *mysql.Client, job *jobfile.Job, restores bool) (results Results) {
	const check = "privileges"
	var user, readOnly string
	if err := client.Get(ctx, "SELECT CURRENT_USER(), @@read_only", nil, &user, &readOnly); err != nil {
		return Failed(check, err)
	}
	if readOnly != "0" && readOnly != "OFF" {
		return found("server", Fail, "the server is read-only, as a replica is; name the one that takes the application's writes in source.uri")
	}
	held, err := readGrants(ctx, client)
	if err != nil {
		return Failed(check, err)
	}
	onTable := []string{"SELECT"}
	switch {
	case restores:
		onTable = append(onTable, "INSERT")
	case job.Purge != nil:
		onTable = append(onTable, "DELETE")
	case job.Update != nil:
		onTable = append(onTable, "UPDATE")
	}
	if len(job.Indexes) > 0 {
		onTable = append(onTable, "INDEX")
	}
	at := strings.LastIndex(user, "@")
	need := func(privileges []string, database, table, scope string) {
		if lacking := slices.DeleteFunc(privileges, func(p string) bool { return held.allow(p, database, table) }); len(lacking) > 0 {
			results = append(results, found(check, Fail, "%s lacks a privilege; have an administrator run: GRANT %s ON %s TO %s@%s",
				user, strings.Join(lacking, ", "), scope, mysql.Quote(user[:at]), mysql.Quote(user[at+1:]))...)
		}
	}
	need(onTable, job.Source.Database, job.Source.Collection, mysql.Quote(job.Source.Database, job.Source.Collection))
	need([]string{"SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "DROP"}, job.State.Database, "", mysql.Quote(job.State.Database)+".*")
	if results == nil {
		return found(check, OK, "%s has all that the job needs", user)
	}
	return results
}

// grant is one line of SHOW GRANTS, which also lists what the session's roles give.
type grant struct {
	privileges []string
	// database matches the names that it covers. table is empty for all of them.
	database *regexp.Regexp
	table    string
}

type grants []grant

const scopePart = "(\\*|`(?:[^`]|``)+`)"

var (
	grantLine  = regexp.MustCompile(`^GRANT (.+?) ON ` + scopePart + `\.` + scopePart + ` TO `)
	columnList = regexp.MustCompile(" \\((?:`(?:[^`]|``)+`(?:, )?)+\\)")
	// In a grant on a whole database, _ and % are wildcards unless they follow a backslash.
	wildcards = strings.NewReplacer(`\\_`, "_", `\\%`, "%", "_", ".", "%", ".*")
)

func readGrants(ctx context.Context, client *mysql.Client) (held grants, err error) {
	lines, err := client.Strings(ctx, "SHOW GRANTS")
	if err != nil {
		return nil, fmt.Errorf("reading the user's grants: %w", err)
	}
	unquote := func(name string) string { return strings.ReplaceAll(name[1:len(name)-1], "``", "`") }
	for _, line := range lines {
		parts := grantLine.FindStringSubmatch(line)
		if parts == nil {
			continue
		}
		// A grant on some columns counts, and the check of the job's own statement has the last word.
		g, pattern := grant{privileges: strings.Split(columnList.ReplaceAllString(parts[1], ""), ", ")}, ".*"
		switch {
		case parts[3] != "*":
			pattern, g.table = regexp.QuoteMeta(unquote(parts[2])), unquote(parts[3])
		case parts[2] != "*":
			pattern = wildcards.Replace(regexp.QuoteMeta(unquote(parts[2])))
		}
		if g.database, err = regexp.Compile("(?i)^" + pattern + "$"); err == nil {
			held = append(held, g)
		}
	}
	return held, nil
}

func (held grants) allow(privilege, database, table string) bool {
	return slices.ContainsFunc(held, func(g grant) bool {
		return g.database.MatchString(database) && (g.table == "" || strings.EqualFold(g.table, table)) &&
			(slices.Contains(g.privileges, privilege) || g.privileges[0] == "ALL PRIVILEGES")
	})
}
