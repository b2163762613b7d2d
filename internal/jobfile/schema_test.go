package jobfile

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v4"
)

func compileSchema(t *testing.T) *jsonschema.Schema {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile("../../configs/job.schema.json")
	if err != nil {
		t.Fatal(err)
	}
	return schema
}

func validate(t *testing.T, schema *jsonschema.Schema, text string) error {
	t.Helper()
	var doc any
	if err := yaml.Unmarshal([]byte(text), &doc); err != nil {
		t.Fatal(err)
	}
	return schema.Validate(doc)
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestShippedJobsLoadAndFitTheSchema(t *testing.T) {
	t.Setenv("MONGODB_URI", "mongodb://localhost")
	mustParse(t, Starter())

	t.Setenv("KAFKA_BROKERS", "localhost:9092")
	paths, err := filepath.Glob("../../configs/*.yaml")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no configs: %v", err)
	}
	schema := compileSchema(t)
	for _, path := range append(paths, "starter.yaml") {
		if _, err := Load(path, Options{}); err != nil {
			t.Error(err)
		}
		if err := validate(t, schema, readFile(t, path)); err != nil {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestSchemaRefusesCommonMistakes(t *testing.T) {
	schema := compileSchema(t)
	for _, text := range []string{small + "pase: {}", edit("kafka: none", "max_rejects: none"), withSet("a: { day_of: t }"), withKafka("max_lag: 0")} {
		if validate(t, schema, text) == nil {
			t.Errorf("the schema accepts:\n%s", text)
		}
	}
}

// collectKeys gathers each block's keys under the name that the parser gives the block.
func collectKeys(s *jsonschema.Schema, name string, keys map[string][]string) {
	if s == nil {
		return
	}
	for key, property := range s.Properties {
		keys[name] = slices.Sorted(maps.Keys(s.Properties))
		collectKeys(property, strings.TrimPrefix(name+"."+key, "."), keys)
	}
	for _, alternative := range s.AnyOf {
		collectKeys(alternative, name, keys)
	}
	collectKeys(s.Items2020, name, keys)
	if each, ok := s.AdditionalProperties.(*jsonschema.Schema); ok {
		collectKeys(each, name+".*", keys)
	}
}

func TestSchemaAndManualHaveTheParsersKeys(t *testing.T) {
	t.Setenv("PASSWORD", "x")
	t.Setenv("BROKERS", "localhost:9092")
	p := parser{opts: testOptions}
	if _, err := p.parse([]byte(readFile(t, "testdata/every-key.yaml"))); err != nil {
		t.Fatal(err)
	}
	manual := readFile(t, "../../docs/job-file.md")
	inParser, inSchema := map[string][]string{}, map[string][]string{}
	for _, b := range p.blocks {
		name := b.node.name
		if strings.HasPrefix(name, "update.set.") {
			name = "update.set.*"
		}
		inParser[name] = slices.Sorted(slices.Values(b.known))
		for _, key := range b.known {
			if !strings.Contains(manual, key+"`") {
				t.Errorf("the manual lacks %s", b.nameOf(key))
			}
		}
	}
	collectKeys(compileSchema(t), "", inSchema)
	wantEqual(t, inSchema, inParser)
}
