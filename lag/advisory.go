package lag

import "context"

// Advisory turns p's limit into a warning that ends with why, for a job whose waiting would not
// help. A probe that cannot be read still holds. With a nil p it returns nil.
func Advisory(p Probe, why string) Probe {
	if p == nil {
		return nil
	}
	return advisory{p, why}
}

type advisory struct {
	Probe
	why string
}

func (a advisory) Read(ctx context.Context) ([]Reading, error) {
	readings, err := a.Probe.Read(ctx)
	for i := range readings {
		r := &readings[i]
		if r.Err == "" && trips(*r, false) {
			r.Warning = "it is past its limit of " + r.Unit.format(r.Limit) + ", but " + a.why
		}
		r.advisory = true
	}
	return readings, err
}
