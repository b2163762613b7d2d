package transform

import (
	"go.mongodb.org/mongo-driver/v2/bson"

	"example.com/backfill/internal/mql"
)

// Value sets path to a constant.
func Value(path string, value bson.RawValue) Field {
	return Field{path: path, value: func(input) (bson.RawValue, error) { return value, nil }}
}

// Default sets path to a constant where it is missing. A null is not missing.
func Default(path string, value bson.RawValue) Field {
	return Field{path: path, value: func(in input) (bson.RawValue, error) {
		if in.current.IsZero() {
			return value, nil
		}
		return in.current, nil
	}}
}

// Unset removes path.
func Unset(path string) Field { return Value(path, bson.RawValue{}) }

// Expr sets path to the result of an aggregation expression, and removes it if there is none.
func Expr(path string, expr bson.RawValue) Field {
	reads := mql.ExprReads(expr)
	return Field{path: path, reads: reads.Paths, readsWhole: reads.Whole, expr: expr,
		value: func(in input) (bson.RawValue, error) { return in.computed, nil }}
}
