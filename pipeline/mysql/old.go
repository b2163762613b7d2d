package mysql

import (
	"errors"
	"fmt"
	"slices"
)

// CheckOld fails for a value that the column once held, and would now round or cut without an error.
// Unlike Fit it passes zero dates and the like, and leaves to the server what that refuses itself.
func (c *Column) CheckOld(value Value) error {
	if value == nil {
		return nil
	}
	if _, err := c.fit(string(value)); errors.Is(err, errRounded) || errors.Is(err, errTooLong) {
		return fmt.Errorf("%s: the old value %s %w %s; widen the column again", c.Name, Show(value), err, shorten(c.Type))
	}
	return nil
}

// IsEnumError reports whether a value is what a lax session stores for a name that an ENUM lacks.
// No strict session can write it.
func (c *Column) IsEnumError(value Value) bool {
	return c.Kind == Enum && value != nil && len(value) == 0 && !slices.Contains(c.members, "")
}
