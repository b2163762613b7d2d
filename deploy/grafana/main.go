// Command grafana writes the dashboard and the alert rules, for Grafana and for Prometheus.
// Run it in its own folder, as `make generate` does.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
)

var outputs = map[string]func() ([]byte, error){
	"dashboards/backfill.json":         dashboardFile,
	"provisioning/alerting/rules.json": grafanaRulesFile,
	"../prometheus/rules.yaml":         prometheusRulesFile,
}

func main() {
	for path, generate := range outputs {
		if err := write(path, generate); err != nil {
			log.Fatal(err)
		}
	}
}

func write(path string, generate func() ([]byte, error)) error {
	text, err := generate()
	if err != nil {
		return fmt.Errorf("generate %s: %w", path, err)
	}
	return os.WriteFile(path, text, 0o644)
}

func indentedJSON[T any](value T) ([]byte, error) {
	text, err := json.MarshalIndent(value, "", "  ")
	return append(text, '\n'), err
}
