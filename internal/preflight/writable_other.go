//go:build !unix

package preflight

// canWrite leaves the answer to the first write, which comes before any delete.
func canWrite(string) error { return nil }
