package report

import (
	"fmt"
	"io"

	"example.com/backfill/internal/forecast"
)

func writeForecast(w io.Writer, f forecast.Forecast) {
	fmt.Fprintln(w, "\nForecast")
	t := newTable(w)
	defer t.flush()
	t.row("  Documents", "about %s to change", Count(f.Documents))
	if f.Documents > 0 {
		writeCosts(t, f)
	}
	if f.IndexBytes > 0 {
		t.row("  Indexes", "up to %s", Size(f.IndexBytes))
	}
	span := Duration(seconds(f.Duration.LowSeconds))
	if high := Duration(seconds(f.Duration.HighSeconds)); high != span {
		span += " to " + high
	}
	if f.Duration.Measured {
		t.row("  Duration", "%s, set by %s", span, f.Duration.SetBy)
	} else {
		t.row("  Duration", "%s if %s sets the pace; no run has measured it yet", span, f.Duration.SetBy)
	}
	for _, warning := range f.Warnings {
		t.row("  Warning", "%s", warning)
	}
	for _, unknown := range f.Unknowns {
		t.row("  Unknown", "%s", unknown)
	}
}

func writeCosts(t *table, f forecast.Forecast) {
	if f.OplogCapacity > 0 {
		t.row("  Oplog", "%s, against its size of %s", Size(f.OplogBytes), Size(f.OplogCapacity))
	} else if f.OplogBytes > 0 {
		t.row("  Oplog", "%s", Size(f.OplogBytes))
	}
	if f.JournalBytes > 0 {
		t.row("  Journal", "%s", Size(f.JournalBytes))
	}
	if f.Retention != "" {
		t.row("  Kafka", "%s, %s, kept %s", Counted(f.Events, "event"), Size(f.EventBytes), f.Retention)
	} else if f.Events > 0 {
		t.row("  Kafka", "%s, %s", Counted(f.Events, "event"), Size(f.EventBytes))
	}
	for _, broker := range f.Brokers {
		room := "its disk is not guarded"
		if broker.Room != nil {
			room = "it has " + Size(*broker.Room) + " above its floor"
		}
		t.row("  Broker "+broker.Name, "%s, %s; %s", Counted(broker.Events, "event"), Size(broker.Bytes), room)
	}
}
