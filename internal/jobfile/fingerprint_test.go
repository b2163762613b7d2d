package jobfile

import (
	"strings"
	"testing"
)

var fingerprinted = withFilter(withSet(`d: { day_of: t, timezone: Asia/Shanghai, format: iso8601 }
    e: { expr: $x }
    f: { default: 1 }
    g: { go: slug }
    v: { value: 2 }
  unset: [p, q]`), "{ k: 1 }")

// Checkpoints hold this hash. If it changes, every job in progress is refused after an upgrade.
func TestFingerprintIsStable(t *testing.T) {
	wantEqual(t, mustParse(t, fingerprinted).Fingerprint(), "c8405b86f2b8ae157ad885c57f092e1b0f08931e897940c34b17a1a6b8cd2baf")
}

func TestFingerprintCoversOnlyWhatTheJobChanges(t *testing.T) {
	original := mustParse(t, fingerprinted).Fingerprint()
	for same, edits := range map[bool][][]string{
		true: {
			{"[p, q]", "[q, p] # note"}, {"Asia/Shanghai", "asia/shanghai"}, {"{ k: 1 }", `{"k": {"$numberInt": "1"}}`},
			{"e: { expr: $x }", "f: { default: 1 }", "f: { default: 1 }", "e:\n      expr: '$x'"},
			{"localhost", "app:pw@localhost:1"}, {"update:", "update:\n  journal: false\n  catch_up: false"},
			{"none", "none\n  max_rejects: 1%\npace: { workers: 1 }\nstate: { lease: 2s }\nindexes: [{ keys: { d: 1 } }]"},
		},
		false: {
			{"shop", "shop2"}, {"orders", "orders2"}, {"k: 1", "k: 2"}, {"[p, q]", "[p]"}, {"day_of: t", "day_of: u"},
			{"Asia/Shanghai", "UTC"}, {"iso8601", "epoch_millis"}, {"$x", "$y"}, {"default", "value"},
			{"value: 2", "value: 2.0"}, {"v: {", "w: {"},
		},
	} {
		for _, pairs := range edits {
			edited := mustParse(t, strings.NewReplacer(pairs...).Replace(fingerprinted))
			if (edited.Fingerprint() == original) != same {
				t.Errorf("after the edit %q, the fingerprint is the same: %v", pairs, !same)
			}
		}
	}
}
