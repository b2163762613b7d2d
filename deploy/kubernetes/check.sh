#!/bin/sh
# Gives job.yaml to a real API server and Job controller. There is no kubelet, so the
# script ends each pod itself, and sees what the controller makes of the exit code.
set -eu
manifest=$(cd "$(dirname "$0")" && pwd)/job.yaml
port=${CHECK_PORT:-26440} # and the two after it
work=$(mktemp -d)
pids=
trap 'kill -9 $pids || true; wait; rm -rf "$work"' EXIT
trap 'exit 1' INT TERM
cd "$work"

start() {
	"$@" >"$1.log" 2>&1 &
	pids="$pids $!"
}

await() {
	deadline=$(($(date +%s) + 240))
	until "$@" >last.log 2>&1; do
		# shellcheck disable=SC2086
		if [ "$(date +%s)" -gt "$deadline" ] || ! kill -0 $pids; then
			tail -n 5 ./*.log >&2
			echo "gave up waiting for: $*" >&2
			exit 1
		fi
		sleep 1
	done
}

etcd=http://127.0.0.1:$((port + 1))
token=$(openssl rand -hex 16)
openssl genrsa -out accounts.key 2048 2>/dev/null
echo "$token,check,check,system:masters" >tokens.csv
start etcd --data-dir data --listen-client-urls "$etcd" --advertise-client-urls "$etcd" \
	--listen-peer-urls "http://127.0.0.1:$((port + 2))"
await grep "serving insecure client requests" etcd.log
start kube-apiserver --etcd-servers "$etcd" --cert-dir certs --token-auth-file tokens.csv \
	--bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port "$port" --endpoint-reconciler-type none \
	--service-account-key-file accounts.key --service-account-signing-key-file accounts.key \
	--service-account-issuer check --service-cluster-ip-range 10.0.0.0/24 --disable-admission-plugins ServiceAccount

export KUBECONFIG="$work/kubeconfig" KUBECACHEDIR="$work/cache"
cat >"$KUBECONFIG" <<EOF
current-context: check
contexts: [{ name: check, context: { cluster: check, user: check } }]
clusters: [{ name: check, cluster: { server: "https://127.0.0.1:$port", certificate-authority: certs/apiserver.crt } }]
users: [{ name: check, user: { token: "$token" } }]
EOF
await kubectl get --raw /readyz
start kube-controller-manager --kubeconfig "$KUBECONFIG" --controllers job --leader-elect=false --secure-port 0
await kubectl label namespace default pod-security.kubernetes.io/enforce=restricted

has_pods() { [ "$(kubectl get pods --selector "job-name=$1" --output name | wc -l)" -eq "$2" ]; }
job_has() { [ "$(kubectl get job "$1" --output "jsonpath={$2}")" = "$3" ]; }

failing="2 3 4 10" ignored="130 143" counted="1 11 137"
for code in $failing $ignored $counted; do
	sed "s/work-order-day/exit-$code/" "$manifest"
	echo ---
done | kubectl create --validate=strict --filename -

for code in $failing $ignored $counted; do
	await has_pods "exit-$code" 1
	kubectl patch "$(kubectl get pods --selector "job-name=exit-$code" --output name)" --subresource status --patch \
		"status: { phase: Failed, containerStatuses: [{ name: backfill, state: { terminated: { exitCode: $code } } }] }"
done

for code in $failing; do
	await job_has "exit-$code" '.status.conditions[?(@.type=="Failed")].reason' PodFailurePolicy
	echo "exit $code fails the Job"
done
for code in $counted; do
	await has_pods "exit-$code" 2
	await job_has "exit-$code" .status.failed 1
	echo "exit $code is counted, and the pod replaced"
done
for code in $ignored; do
	await has_pods "exit-$code" 2
	await job_has "exit-$code" .status.failed ""
	echo "exit $code is not counted, and the pod replaced"
done
