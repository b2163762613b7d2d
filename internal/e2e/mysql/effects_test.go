package mysql_test

import (
	"fmt"
	"testing"

	"example.com/backfill/internal/e2e/mysql/fixture"
	"example.com/backfill/internal/testserver"
)

func TestBitsAndFloatsAreCopiedAsNumbers(t *testing.T) {
	fixture.OnBoth(t, func(t *testing.T, server *testserver.MySQL) {
		job := newJob(t, server, `CREATE TABLE items (id INT PRIMARY KEY, bits BIT(8), single FLOAT, n INT, copy BIT(8), either INT, exact DECIMAL(12,2));
			INSERT INTO items (id, bits, single) VALUES (1, 49, 1234567);
			CREATE TRIGGER compare BEFORE UPDATE ON items FOR EACH ROW SET @same = IF(1, NEW.n = 1, 0)`,
			`update: { set: { n: { sql: bits }, copy: { sql: bits }, either: { sql: "COALESCE(bits, bits)" }, exact: { sql: "CAST((single) * 1e0 AS DECIMAL(20,2))" } } }`)
		run(job, 0)
		fixture.Equal(t, "row", fixture.Rows(t, job.DB, "SELECT n, copy + 0, either, exact FROM items"), "49 49 49 1234567.00")
		job.Do(0, "undo", "--yes").Says("the trigger compare")
	})
}

func TestAPurgeAndItsUndoWarnOfInsertTriggers(t *testing.T) {
	fixture.OnBoth(t, func(t *testing.T, server *testserver.MySQL) {
		job := newJob(t, server, `CREATE TABLE items (id INT PRIMARY KEY, at TIMESTAMP NULL); INSERT INTO items VALUES (1, '2020-01-01');
			CREATE TRIGGER stamp BEFORE INSERT ON items FOR EACH ROW SET NEW.at = NOW()`, purgeOld)
		job.Do(0, "run", "--yes").Says("the trigger stamp")
		job.Do(0, "undo", "--yes").Says("the trigger stamp")
	})
}

func TestHiddenForeignKeysAreWarnedOfUntilTheGrantShowsThem(t *testing.T) {
	fixture.OnBoth(t, func(t *testing.T, server *testserver.MySQL) {
		job := newJob(t, server, `CREATE TABLE items (id INT PRIMARY KEY, at TIMESTAMP NULL);
			CREATE TABLE notes (item INT, CONSTRAINT noted FOREIGN KEY (item) REFERENCES items (id) ON DELETE CASCADE)`, "")
		user := job.DB.Name
		job.DB.MustExec(t, fmt.Sprintf("CREATE USER %[1]s IDENTIFIED BY 'hunter2'; GRANT SELECT, DELETE ON items TO %[1]s; GRANT ALL ON %[2]s.* TO %[1]s", user, job.StateDB.Name))
		t.Cleanup(func() { _, _ = server.DB().Exec("DROP USER " + user) })
		job.URI = fmt.Sprintf("mysql://%s:hunter2@%s", user, server.Addr)
		job.Write(purgeOld + "\nguards: { kafka: none, database: { max_replication_lag: none } }")
		job.Do(0, "run", "--yes").Says("grant REFERENCES ON")
		job.DB.MustExec(t, fmt.Sprintf("GRANT REFERENCES ON %[1]s.* TO %[1]s", user))
		job.Do(0, "plan").Says("noted of")
	})
}
