package pipeline

import "time"

// meterWindow spans several of a paced job's bursts and pauses.
const meterWindow = 20 * time.Second

type sample struct {
	at    time.Time
	count int64
}

// meter gives the recent rate of each phase's counter.
type meter struct {
	phase   Phase
	samples []sample
}

func (m *meter) rate(phase Phase, count int64) float64 {
	now := time.Now()
	if phase != m.phase || len(m.samples) == 0 || count < m.samples[len(m.samples)-1].count {
		m.phase, m.samples = phase, []sample{{now, count}}
	}
	if now.Sub(m.samples[len(m.samples)-1].at) >= time.Second {
		m.samples = append(m.samples, sample{now, count})
	}
	for len(m.samples) > 1 && now.Sub(m.samples[1].at) >= meterWindow {
		m.samples = m.samples[1:]
	}
	oldest := m.samples[0]
	if elapsed := now.Sub(oldest.at); elapsed > time.Second/4 {
		return float64(count-oldest.count) / elapsed.Seconds()
	}
	return 0
}
