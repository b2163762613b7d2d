package metrics

import "example.com/backfill/internal/purge"

const secondsADay = 24 * 60 * 60

// purge leaves out what is not known yet, since a zero would say that the purge is losing.
func (s series) purge(o *purge.Outlook) {
	if o == nil {
		return
	}
	s.gauge("purge_cutoff_timestamp_seconds", "The pass deletes what is older than this.", float64(o.Cutoff.Unix()), nil)
	s.gauge("purge_growth_documents_per_second", "Documents that arrive, averaged over whole days.", o.ArrivingPerDay/secondsADay, nil)
	if o.Outruns != nil {
		s.gauge("purge_capacity_documents_per_second", "Documents that the purge can delete, averaged over open and shut hours.", o.DeletesPerDay/secondsADay, nil)
		s.gauge("purge_outruns_growth", "1 if the purge can delete more than arrives.", flag(*o.Outruns), nil)
	}
	if !o.CaughtUpAt.IsZero() {
		s.gauge("purge_caught_up_timestamp_seconds", "When nothing overdue will be left, or when the finished pass began.", float64(o.CaughtUpAt.Unix()), nil)
	}
}
