package protocol_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

// withSchema returns a protocol whose response has an optional property x, and these $defs.
func withSchema(t testing.TB, x, defs string) []byte {
	t.Helper()
	return example(t, "single", "worked: {type: boolean}", "worked: {type: boolean}\n          x: "+x+"\n        $defs: {"+defs+"}")
}

func check(t testing.TB, p *protocol.Protocol, x string) []protocol.Problem {
	t.Helper()
	return checkIn(t, p, protocol.Dialect2, x)
}

func checkIn(t testing.TB, p *protocol.Protocol, dialect protocol.Dialect, x string) []protocol.Problem {
	t.Helper()
	response, problems := jsondoc.ParseJSON([]byte(`{"worked":true,"x":` + x + `}`))
	if response == nil {
		t.Fatal(problems)
	}
	return p.Nodes[0].Review.Rubric.Check(response, dialect)
}

// chain returns $defs d0 to dN, each but the last made by format from the reference to the next.
func chain(length int, format string) string {
	var defs []string
	for i := range length {
		defs = append(defs, fmt.Sprintf("d%d: "+format, i, fmt.Sprintf(`{$ref: "#/$defs/d%d"}`, i+1)))
	}
	return strings.Join(append(defs, fmt.Sprintf("d%d: {type: string}", length)), ", ")
}

func repeat(item string, count int) string {
	return "[" + strings.Repeat(item+",", count-1) + item + "]"
}

const firstDef = `{$ref: "#/$defs/d0"}`

func TestDangerousSchemasAreRefused(t *testing.T) {
	file := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(file, []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ x, defs, code string }{
		{`{$ref: "file://` + filepath.ToSlash(file) + `"}`, "", "schema_reference"},
		{`{$ref: other.json}`, "", "schema_reference"},
		{`{$schema: "file://` + filepath.ToSlash(file) + `"}`, "", "invalid_schema"},
		{`{$ref: "#/$defs/missing"}`, "", "schema_reference"},
		{`{$ref: "#/properties/x/default", default: {$ref: "#"}}`, "", "schema_reference"},
		{`{items: {$ref: "#"}}`, "", "schema_reference"},
		{`{}`, `a: {$anchor: a, not: {$ref: "#a"}}`, "schema_reference"},
		{`{$dynamicRef: "#a"}`, "", "schema_reference"},
		{`{$id: inner}`, "", "schema_reference"},
		{`{maximum: 1e999999999}`, "", "inexact_number"},
		{`{items: {enum: []}}`, "", "empty_enum"},
		{`{pattern: "(?=a)"}`, "", "invalid_schema"},
		{`{patternProperties: {"(": {}}}`, "", "invalid_schema"},
		{`{type: strnig}`, "", "invalid_schema"},
		{`{required: true}`, "", "invalid_schema"},
		{`{multipleOf: 0}`, "", "invalid_schema"},
		{`{items: [{}]}`, "", "invalid_schema"},
		{`string`, "", "invalid_schema"},
		{firstDef, chain(22, "{anyOf: [%[2]s, %[2]s]}"), "schema_limit"},
		{firstDef, chain(9, "{anyOf: [%[2]s, %[2]s, %[2]s]}"), "schema_limit"},
		{firstDef, chain(2000, "%s"), "schema_limit"},
		{`{allOf: ` + repeat("{}", 10000) + `}`, "", "schema_limit"},
		{`{pattern: "` + strings.Repeat("a{1000}", 200) + `"}`, "", "schema_limit"},
		{`{properties: {` + strings.Repeat("k", 1020) + `: {}}}`, "", "schema_limit"},
	} {
		if p, problems := protocol.Validate(withSchema(t, c.x, c.defs)); p != nil || len(problems) != 1 || problems[0].Code != c.code {
			t.Errorf("%.80s: got %.300v, want one %s", c.x, problems, c.code)
		}
	}
}

func TestSubschemasAreCountedAcrossNodes(t *testing.T) {
	node := `{"id":"a","type":"review","rubric":{"response_schema":{"enum":[],"allOf":` + repeat("{}", 7000) + `}}}`
	_, problems := protocol.Validate([]byte(`{"nodes":` + repeat(node, 3) + `}`))
	if !slices.ContainsFunc(problems, func(p protocol.Problem) bool {
		return p.Code == "schema_limit" && p.Path == "/nodes/2/rubric/response_schema"
	}) {
		t.Errorf("got %v", problems)
	}
}

func TestCheck(t *testing.T) {
	for _, c := range []struct{ schema, good, bad, want string }{
		{`{required: [a, "b/c"]}`, `{"a":1,"b/c":1}`, `{}`, `/x/a: "a" is required; add it | /x/b~1c: "b/c" is required; add it`},
		{`{properties: {"é %2F/~": {type: integer}}}`, `{"é %2F/~":4.0}`, `{"é %2F/~":4.5}`, `/x/é %2F~1~0: must be a whole number, not 4.5`},
		{`{properties: {note: {}}, patternProperties: {^n_: {}}, additionalProperties: false}`, `{"n_1":1}`, `{"ntoe":1,"n_1":1}`, `/x/ntoe: "ntoe" is not a known key; did you mean "note"?`},
		{`{enum: [1, a]}`, `1e0`, `"1"`, `/x: must be 1 or "a", not "1"`},
		{`{const: true}`, `true`, `1`, `/x: must be true, not 1`},
		{`{format: date}`, `"2024-02-29"`, `"2026-02-29"`, `/x: must be in the format "date", not "2026-02-29"`},
		{`{format: regex}`, `"a+"`, `"("`, `/x: must be in the format "regex", not "("`},
		{`{multipleOf: 0.1, maximum: 0.3}`, `0.3`, `0.35`, `/x: must be a multiple of 0.1, not 0.35 | /x: must be at most 0.3, not 0.35`},
		{`{exclusiveMaximum: 1}`, `0e999999999`, `1`, `/x: must be less than 1, not 1`},
		{`{minLength: 2, maxLength: 1e300}`, `"éé"`, `"é"`, `/x: must have at least 2 characters, not 1`},
		{`{items: {minimum: 1}}`, `[1]`, `[1,1,0,1,1,1,1,1,1,1,0]`, `/x/2: must be at least 1, not 0 | /x/10: must be at least 1, not 0`},
		{`{uniqueItems: true}`, `[1,-1,"1",[1],true]`, `[{"a":1,"b":2},{"b":2.0,"a":1}]`, `/x: items 0 and 1 are the same; remove one`},
		{`{anyOf: [{type: "null"}, {type: string, maxLength: 1}]}`, `null`, `"ab"`, `/x: must have at most 1 character, not 2`},
		{`{oneOf: [{const: a}, {const: b}]}`, `"b"`, `"c"`, `/x: matches none of the 2 alternatives: (must be "a", not "c") (must be "b", not "c")`},
		{`{oneOf: [{minimum: 1}, {minimum: 2}]}`, `1`, `2`, `/x: matches more than one of the alternatives; it must match exactly one`},
		{`{if: {required: [a]}, then: {required: [b]}}`, `{}`, `{"a":1}`, `/x/b: "b" is required; add it`},
		{`{dependentRequired: {a: [b], c: [d]}}`, `{}`, `{"a":1}`, `/x/b: "b" is required when "a" is set; add it`},
		{`{propertyNames: {maxLength: 1}}`, `{"a":1}`, `{"ab":1}`, `/x/ab: the key must have at most 1 character, not 2`},
		{`{contains: {const: 1}}`, `[2,1]`, `[2]`, `/x: must have at least 1 item of the kind under "contains" in the schema`},
		{`{prefixItems: [{}], items: false}`, `[1]`, `[1,2]`, `/x/1: is not allowed here; remove it`},
		{`{allOf: [{properties: {a: {}}}], unevaluatedProperties: false}`, `{"a":1}`, `{"b":1}`, `/x/b: is not allowed here; remove it`},
		{`{not: {const: 1}, regexProperties: 1}`, `2`, `1`, `/x: must not match {"const":1} (under "not" in the schema)`},
		{`{additionalProperties: {required: [a]}}`, `{"":{"a":1}}`, `{"":{},"a":{"a":1}}`, `: does not match the schema`},
		{`{$ref: "#/$defs/a%20b"}`, `"a"`, `1`, `/x: must be a string, not 1`},
		{`{$ref: "#text"}`, `"a"`, `1`, `/x: must be a string, not 1`},
	} {
		p := mustValidate(t, withSchema(t, c.schema, `a b: {$anchor: text, type: string}`))
		var got []string
		for _, problem := range check(t, p, c.bad) {
			got = append(got, problem.Path+": "+problem.Message)
		}
		if problems := check(t, p, c.good); problems != nil || strings.Join(got, " | ") != c.want {
			t.Errorf("%s\n good: %v\n bad:  %q\n want: %s", c.schema, problems, got, c.want)
		}
	}
}

func TestCheckIsBoundedAndRepeatable(t *testing.T) {
	p := mustValidate(t, withSchema(t, `{additionalProperties: {type: string}}`, ""))
	var keys []string
	for i := range 300 {
		keys = append(keys, fmt.Sprintf(`"k%d":1`, i))
	}
	response := "{" + strings.Join(keys, ",") + "}"
	first := check(t, p, response)
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			if again := check(t, p, response); len(again) != jsondoc.MaxProblems || !slices.Equal(first, again) {
				t.Errorf("got %d problems, or other ones than before", len(again))
			}
		})
	}
	group.Wait()
}

func TestCostlyChecksAreRefusedAndLargeOnesAreNot(t *testing.T) {
	long := `"` + strings.Repeat("a", 120_000) + `"`
	for _, c := range []struct {
		x, defs, response string
		refused           bool
	}{
		{`{items: ` + firstDef + `}`, chain(10, "{anyOf: [%[2]s, %[2]s]}"), repeat("1", 60_000), true},
		{`{items: {enum: ` + repeat("1", 5000) + `}}`, "", repeat("2", 60_000), true},
		{`{pattern: "` + strings.Repeat("a{0,1000}", 50) + `b"}`, "", long, true},
		{`{additionalProperties: {items: false}}`, "", `{` + long[:60_000] + `":` + repeat("1", 30_000) + `}`, true},
		{`{items: {type: integer, minimum: 1}}`, "", repeat("1", 65_000), false},
		{`{pattern: "^[a-z ]+$", maxLength: 128000}`, "", long, false},
		{`{items: {required: [a], additionalProperties: false, properties: {a: {enum: [p, q, r]}}}}`, "", repeat(`{"a":"q"}`, 13_000), false},
	} {
		problems := check(t, mustValidate(t, withSchema(t, c.x, c.defs)), c.response)
		if (problems != nil) != c.refused || c.refused && problems[0].Code != "too_complex" {
			t.Errorf("%.60s: got %.200v", c.x, problems)
		}
	}
}

func TestFormatsNeverPanic(t *testing.T) {
	var formats []string
	for name := range jsonschema.Formats {
		formats = append(formats, "{format: "+name+"}")
	}
	p := mustValidate(t, withSchema(t, "{allOf: ["+strings.Join(formats, ",")+"]}", ""))
	random := rand.New(rand.NewPCG(1, 2))
	for _, sample := range []string{"2026-01-02T23:59:60.5+01:00", "23:59:60.123Z", "P1Y2DT3H", "a@[IPv6:::1]", "0/a~1#", "x://[::1]/{a}", "2eb8aa08-aa98-11ea-b4aa-73b441d16380"} {
		for range 150 {
			cut := []byte(sample[:random.IntN(len(sample))+1])
			cut[random.IntN(len(cut))] = sample[random.IntN(len(sample))]
			if check(t, p, `"`+string(cut)+`"`) == nil {
				t.Errorf("%s is in every format at once", cut)
			}
		}
	}
}

func TestFieldsAreFoundThroughReferences(t *testing.T) {
	mustValidate(t, example(t, "single",
		"        required: [worked]\n        properties:\n          worked: {type: boolean}", `        $id: "urn:example:answer"
        $schema: https://json-schema.org/draft/2020-12/schema
        allOf: [{$ref: "urn:example:answer#/$defs/base"}]
        $defs:
          base: {required: [worked], properties: {worked: {oneOf: [{const: true}, {const: false}]}}}`))
}

func TestMalformedKeywordsAreRefusedWhereTheyStand(t *testing.T) {
	for x, path := range map[string]string{
		`{required: [a, [], [[]]]}`: "/x/required/1", `{dependentRequired: {a: [{}, []]}}`: "/x/dependentRequired/a/0", `{type: [[], {}]}`: "/x/type",
		`{not: {allOf: []}}`: "/x/not/allOf", `{anyOf: {}}`: "/x/anyOf", `{properties: []}`: "/x/properties", `{pattern: 1}`: "/x/pattern",
	} {
		p, problems := protocol.Validate(withSchema(t, x, ""))
		if p != nil || len(problems) != 1 || problems[0].Code != "invalid_schema" || !strings.HasSuffix(problems[0].Path, path) {
			t.Errorf("%s: got %v, want one problem at %s", x, problems, path)
		}
	}
}
