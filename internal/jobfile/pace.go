package jobfile

import (
	"strings"

	"example.com/backfill/internal/window"
)

func (p *parser) pace(b *block, onlyIndexes bool) Pace {
	if onlyIndexes {
		b.noEffect(indexOnly, "max_rate", "batch_size", "workers")
	}
	return Pace{
		MaxRate:   p.rate(b.get("max_rate")),
		BatchSize: int(p.count(b.get("batch_size"), 1, 100_000)),
		Workers:   int(p.count(b.get("workers"), 1, 64)),
		Windows:   p.schedule(b),
	}
}

func (p *parser) schedule(b *block) window.Schedule {
	n, timezone := b.get("windows"), b.get("timezone")
	if n == nil {
		if !b.mentions("windows") {
			b.noEffect("without pace.windows", "timezone")
		}
		return window.Schedule{}
	}
	b.needOneOf("the windows depend on the zone, so add `timezone: Asia/Shanghai`, UTC or another", "timezone")
	items := p.items(n)
	if len(items) == 0 {
		p.refuse(n, "pace.windows is empty; write %s, or leave it out to run at any time", wantWindow)
	}
	if len(items) > maxListed {
		p.refuse(n, "pace.windows has more than %d members; list fewer", maxListed)
		return window.Schedule{}
	}
	schedule := window.Schedule{Zone: p.zone(timezone)}
	for _, item := range items {
		schedule.Windows = append(schedule.Windows, p.window(item))
	}
	return schedule
}

const wantWindow = `a window such as "03:00-07:00" or "Sat-Sun 22:00-09:00"`

func (p *parser) window(n *node) window.Window {
	text := p.text(n, wantWindow)
	// Parse would repeat a misplaced URI, and knows nothing of variables.
	if strings.ContainsAny(text, "@$") {
		p.expected(n, wantWindow)
	}
	w, err := window.Parse(text)
	if err != nil {
		p.refuse(n, "%s: %v", n.name, err)
	}
	return w
}
