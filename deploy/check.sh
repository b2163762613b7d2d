#!/bin/sh
# Checks each deployment file with the program that reads it. `make check-deploy` installs those.
set -eu
cd "$(dirname "$0")"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

echo "== GoReleaser"
# It insists on a repository with a remote, which a fresh copy may lack.
git init --quiet "$work/release"
git -C "$work/release" remote add origin https://example.com/backfill/backfill.git
cp ../.goreleaser.yaml "$work/release"
(cd "$work/release" && goreleaser check)

echo "== Compose"
docker-compose --file compose/compose.yaml config >"$work/compose.yaml"
if [ "$(grep -c 'published:' "$work/compose.yaml")" != "$(grep -c 'host_ip: 127.0.0.1' "$work/compose.yaml")" ]; then
	echo "compose.yaml publishes a port beyond loopback" >&2
	exit 1
fi

echo "== Prometheus and Alertmanager"
promtool check config prometheus/prometheus.yaml
amtool check-config prometheus/alertmanager.yaml
reaches() {
	amtool config routes test --config.file prometheus/alertmanager.yaml --verify.receivers "$@"
}
reaches kafka-operators,tickets-pager alertname=BackfillBrokerDiskLow severity=critical backfill_job=work-order-day
reaches tickets-team alertname=BackfillRejects severity=warning backfill_job=work-order-day
reaches kafka-operators,on-call alertname=BackfillBrokerDiskLow severity=critical backfill_job=unclaimed

echo "== systemd"
# It wants the program to exist, and only warns of a line that it cannot parse.
for unit in systemd/*; do
	sed 's|/usr/bin/backfill|/bin/true|' "$unit" >"$work/${unit#systemd/}"
done
for unit in systemd/*; do
	instance=$(basename "$unit" | sed 's/@/@job/')
	if ! said=$(systemd-analyze verify "$work/$instance" 2>&1) || [ -n "$said" ]; then
		echo "$said" >&2
		exit 1
	fi
done

echo "== Kubernetes"
kubernetes/check.sh
