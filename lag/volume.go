package lag

import (
	"fmt"
	"math"
)

// Floor is the least free space allowed, as a size or as a share of the volume.
// The zero Floor is none.
type Floor struct {
	Bytes   int64
	Percent float64
}

// Of gives the floor in bytes on a volume of the given size.
func (f Floor) Of(total int64) int64 {
	return max(f.Bytes, int64(math.Ceil(float64(total)*f.Percent/100)))
}

// Volume is a file system's space, in bytes.
type Volume struct {
	Name        string
	Free, Total int64
}

// Reading sets the volume's free space against a floor, for a [Probe] to return.
func (v Volume) Reading(floor Floor) Reading {
	r := Reading{Subject: v.Name, Value: float64(v.Free), Limit: float64(floor.Of(v.Total)), AtLeast: true, Unit: Bytes}
	switch {
	case v.Total <= 0:
		r.Err = "the volume reports no size; remove this guard or set its floor to `none`"
	case floor.Of(v.Total) >= v.Total:
		r.Err = fmt.Sprintf("a floor of %s can never be met on a volume of %s; lower it",
			Bytes.format(r.Limit), Bytes.format(float64(v.Total)))
	}
	return r
}
