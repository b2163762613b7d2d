package jobfile

import "reflect"

// DiffersAt names a top-level key, other than guards and pace, at which two jobs differ. It is
// empty if there is none.
func (j *Job) DiffersAt(other *Job) string {
	switches := func(job *Job) (on [3]bool) {
		if u := job.Update; u != nil {
			on = [3]bool{u.CatchUp, u.Follow, u.Journal}
		}
		return on
	}
	switch {
	case j.Name != other.Name:
		return "name"
	case !reflect.DeepEqual(j.Source, other.Source):
		return "source"
	case j.State != other.State:
		return "state"
	case j.action() != other.action(), j.Fingerprint() != other.Fingerprint(), switches(j) != switches(other),
		j.Purge != nil && j.Purge.Archive != other.Purge.Archive, !reflect.DeepEqual(j.Sync, other.Sync):
		if j.action() == "indexes" {
			return other.action()
		}
		return j.action()
	case !reflect.DeepEqual(j.Indexes, other.Indexes):
		return "indexes"
	}
	return ""
}
