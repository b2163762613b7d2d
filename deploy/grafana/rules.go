package main

import (
	"github.com/grafana/grafana-foundation-sdk/go/alerting"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	"go.yaml.in/yaml/v4"
)

const (
	groupName = "backfill"
	// datasourceUID is the one in provisioning/datasources. A rule cannot use a dashboard's variable.
	datasourceUID = "prometheus"
)

type prometheusRule struct {
	Alert       string            `yaml:"alert"`
	Expr        string            `yaml:"expr"`
	For         string            `yaml:"for"`
	Labels      map[string]string `yaml:"labels"`
	Annotations map[string]string `yaml:"annotations"`
}

type prometheusGroup struct {
	Name  string           `yaml:"name"`
	Rules []prometheusRule `yaml:"rules"`
}

func prometheusRulesFile() ([]byte, error) {
	group := prometheusGroup{Name: groupName}
	for _, a := range alerts {
		group.Rules = append(group.Rules, prometheusRule{a.name, a.expr, a.pending, a.labels(), a.annotations()})
	}
	text, err := yaml.Marshal(struct{ Groups []prometheusGroup }{[]prometheusGroup{group}})
	return append([]byte("# Generated from deploy/grafana/alerts.go by `make generate`. Do not edit.\n"), text...), err
}

// grafanaGroup is a group as provisioning files have it. The SDK's own is for the HTTP API.
type grafanaGroup struct {
	Name     string          `json:"name"`
	Folder   string          `json:"folder"`
	Interval string          `json:"interval"`
	Rules    []alerting.Rule `json:"rules"`
}

func grafanaRulesFile() ([]byte, error) {
	group := grafanaGroup{Name: groupName, Folder: "Backfill", Interval: "30s"}
	for _, a := range alerts {
		rule, err := grafanaRule(a).Build()
		if err != nil {
			return nil, err
		}
		group.Rules = append(group.Rules, rule)
	}
	return indentedJSON(struct {
		APIVersion int            `json:"apiVersion"`
		Groups     []grafanaGroup `json:"groups"`
	}{1, []grafanaGroup{group}})
}

func grafanaRule(a alert) *alerting.RuleBuilder {
	query := alerting.NewQueryBuilder("A").DatasourceUid(datasourceUID).RelativeTimeRange(600, 0).
		Model(prometheus.NewDataqueryBuilder().RefId("A").Expr(a.expr).Instant())
	return alerting.NewRuleBuilder(a.name).Uid(a.name).OrgID(1).RuleGroup(groupName).
		WithQuery(query).Condition("A").For(a.pending).
		// The query gives 1 for each thing that is wrong, and nothing when all is well.
		NoDataState(alerting.RuleNoDataStateOK).ExecErrState(alerting.RuleExecErrStateError).
		Labels(a.labels()).Annotations(a.annotations())
}
