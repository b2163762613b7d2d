// Command backfill changes every document of a live collection as fast as the systems downstream allow.
package main

import "example.com/backfill/cmd/backfill/cli"

func main() { cli.Main() }
