package mysql

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"example.com/backfill/internal/testserver"
	"example.com/backfill/lag"
)

func TestMain(m *testing.M) { testserver.Main(m) }

func TestAWriteLiesBetweenEarliestAndHead(t *testing.T) {
	t.Parallel()
	for _, server := range []*testserver.MySQL{testserver.SharedMySQL(t), testserver.SharedMariaDB(t)} {
		db := server.Database(t)
		db.SetMaxOpenConns(1)
		db.MustExec(t, "SET time_zone = '+08:00'")
		log := NewBinlog(db.DB, db.Name, "t")
		if err := log.Sync(t.Context()); err != nil {
			t.Fatal(err)
		}
		earliest := log.Earliest()
		now := lag.Position(db.Int(t, "SELECT CAST(UNIX_TIMESTAMP(NOW(6)) * 1000000 AS SIGNED)"))
		if head := log.Head(); earliest == 0 || now < earliest || now > head {
			t.Errorf("the server's time %d is not between %d and %d", now, earliest, head)
		}

		db.MustExec(t, "SET binlog_format = MIXED")
		if err := NewBinlog(db.DB, db.Name, "t").Sync(t.Context()); err == nil || !strings.Contains(err.Error(), "MIXED") {
			t.Errorf("a binlog without every row gave %v", err)
		}
	}
}

// syncedLog is on a server whose clock reads 2,000 s.
func syncedLog() *Binlog {
	return &Binlog{database: "shop", table: "orders", serverTime: time.Unix(2000, 0), asked: time.Now(), answered: time.Now()}
}

func TestEventsArePlacedByTheirTime(t *testing.T) {
	debezium := func(op, table string, millis int64) string {
		return fmt.Sprintf(`{"before":null,"after":{"id":1},"op":%q,"ts_ms":9,"source":{"connector":"mysql","ts_ms":%d,`+
			`"db":"shop","table":%q,"file":"binlog.000002","pos":840,"row":0}}`, op, millis, table)
	}
	for name, c := range map[string]struct {
		payload string
		want    lag.Event
	}{
		"Debezium":        {debezium("u", "orders", 1500_250), lag.Event{Position: 1500_250_000}},
		"another table":   {debezium("d", "users", 1500_000), lag.Event{Position: 1500_000_000, Elsewhere: "shop.users"}},
		"a snapshot":      {debezium("r", "orders", 1500_000), lag.Event{}},
		"from the future": {debezium("u", "orders", 9000_000), lag.Event{}},
		"Canal's rows": {`{"data":[{"id":"1"},{"id":"2"}],"database":"Shop","es":1500000,"id":3,"isDdl":false,"table":"Orders","ts":1900000,"type":"UPDATE"}`,
			lag.Event{Position: 1500_000_000, Bundle: true, Changes: 2}},
		"Canal's DDL": {`{"data":null,"database":"shop","es":1500000,"isDdl":true,"table":"orders","type":"ALTER"}`,
			lag.Event{Position: 1500_000_000, Bundle: true}},
	} {
		if got, ok := syncedLog().ParseEvent([]byte(c.payload)); !ok || got != c.want {
			t.Errorf("%s: got %+v, %t; want %+v", name, got, ok, c.want)
		}
	}
	for _, stranger := range []string{`{"id":1,"table":"7","es":1500000}`, `{"op":"u","source":{"ts_ms":1500000,"ord":1}}`, `Struct{op=u}`} {
		if got, ok := syncedLog().ParseEvent([]byte(stranger)); ok {
			t.Errorf("%s was read as %+v", stranger, got)
		}
	}
}

func TestStoredOffsetsArePlacedByTheirSecond(t *testing.T) {
	for offset, want := range map[string]lag.Position{
		`{"ts_sec":1500,"file":"binlog.000002","pos":840,"row":3,"event":2}`:    1500_000_000,
		`{"ts_sec":1500,"file":"binlog.000002","pos":840,"snapshot":"INITIAL"}`: 0,
		`{"file":"binlog.000002","pos":840}`:                                    0,
	} {
		if got, ok := syncedLog().ParseOffset([]byte(offset)); !ok || got != want {
			t.Errorf("%s: got %d, %t; want %d", offset, got, ok, want)
		}
	}
	if _, ok := syncedLog().ParseOffset([]byte(`{"sec":1500,"ord":1}`)); ok {
		t.Error("the offset of a MongoDB connector was read")
	}
}
