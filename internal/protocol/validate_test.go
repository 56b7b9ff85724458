package protocol_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gowebpki/jcs"

	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/schemas"
)

type validationCase struct {
	Name     string          `json:"name"`
	Valid    bool            `json:"valid"`
	At       []string        `json:"at"`
	Document json.RawMessage `json:"document"`
}

func validationCases(t testing.TB) []validationCase {
	t.Helper()
	lines, err := os.ReadFile("testdata/validation.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	var cases []validationCase
	for line := range bytes.Lines(lines) {
		var c validationCase
		if err := json.Unmarshal(line, &c); err != nil {
			t.Fatal(err)
		}
		cases = append(cases, c)
	}
	return cases
}

// example returns an example protocol, with the first of each old text replaced by the new one after it.
func example(t testing.TB, name string, oldAndNew ...string) []byte {
	t.Helper()
	source, err := schemas.Examples.ReadFile("examples/" + name + ".yaml")
	if err != nil {
		t.Fatal(err)
	}
	for pair := range slices.Chunk(oldAndNew, 2) {
		if !bytes.Contains(source, []byte(pair[0])) {
			t.Fatalf("%s has no %q", name, pair[0])
		}
		source = bytes.Replace(source, []byte(pair[0]), []byte(pair[1]), 1)
	}
	return source
}

func mustValidate(t testing.TB, source []byte) *protocol.Protocol {
	t.Helper()
	p, problems := protocol.Validate(source)
	if p == nil {
		t.Fatal(problems)
	}
	return p
}

func TestValidationCases(t *testing.T) {
	for _, c := range validationCases(t) {
		p, problems := protocol.Validate(c.Document)
		located := slices.ContainsFunc(problems, func(p protocol.Problem) bool {
			return p.Severity == "error" && slices.ContainsFunc(c.At, func(at string) bool { return strings.HasPrefix(p.Path, at) })
		})
		if (p != nil) != c.Valid || !c.Valid && !located {
			t.Errorf("%s: want valid=%v at %v, got %v", c.Name, c.Valid, c.At, problems)
		}
	}
}

func TestExamplesHaveNoProblems(t *testing.T) {
	files, err := fs.Glob(schemas.Examples, "examples/*.yaml")
	if err != nil || len(files) == 0 {
		t.Fatal(files, err)
	}
	for _, file := range files {
		source, _ := schemas.Examples.ReadFile(file)
		if p, problems := protocol.Validate(source); p == nil || len(problems) > 0 {
			t.Errorf("%s: %v", file, problems)
		}
	}
}

func TestEachMistakeIsOneProblem(t *testing.T) {
	const (
		schema = "/nodes/0/rubric/response_schema"
		pool   = "{rule: campaign_reviewers}"
		when   = "    when: {node: panel_decision, outcome: unresolved}\n"
		aside  = "  - {id: aside, type: reduce, inputs: [panel_decision], op: coalesce, config: {}%s}\noutput:"
	)
	for _, c := range []struct{ example, old, new, want, words string }{
		{"escalation", "title: Panel", "titel: Panel", "error unknown_key /nodes/0/titel", `did you mean "title"?`},
		{"escalation", "version:", "$schema: x\nversion:", "error unknown_key /$schema", "yaml-language-server"},
		{"escalation", "campaign_reviewers", "campaign_reviewer", "error invalid_value /nodes/0/reviewers/eligibility/rule", `did you mean "campaign_reviewers"?`},
		{"escalation", "count: 3", `count: "3"`, "error wrong_type /nodes/0/reviewers/count", `a whole number, not "3"`},
		{"escalation", "independent: true", "independent: yes", "error wrong_type /nodes/0/reviewers/independent", "true or false"},
		{"escalation", "type: review", "type: reviev", "error invalid_value /nodes/0/type", `did you mean "review"?`},
		{"escalation", "id: panel", "id: Panel", "error invalid_value /nodes/0/id", "lower-case"},
		{"escalation", "      eligibility: " + pool + "\n", "", "error missing_key /nodes/0/reviewers/eligibility", "human reviewers need an eligibility"},
		{"escalation", pool, "{rule: named_users, user_ids: []}", "error invalid_value /nodes/0/reviewers/eligibility/user_ids", "at least one user"},
		{"escalation", "config: {}", "config: {field: verdict}", "error invalid_value /nodes/4/config/field", "coalesce does not take field"},
		{"escalation", "value: pass", "value: null", "error wrong_type /nodes/1/config/accept/predicate/value", "eq takes one"},
		{"escalation", "[submitter_identity]", "[attempt_notes, attempt_notes]", "error invalid_value /nodes/0/visibility/hidden", "are the same"},
		{"escalation", "inputs: [panel]", "inputs: [pannel]", "error unknown_node /nodes/1/inputs/0", `did you mean "panel"?`},
		{"escalation", "inputs: [expert]", "inputs: [expert, panel]", "error input_count /nodes/3/inputs", "exactly one"},
		{"escalation", "output: final", "output: panel", "error wrong_node_type /output", "reduce node"},
		{"escalation", "prior_nodes: []", "prior_nodes: [panel_decision]", "error cycle /nodes/0", `"panel" waits for "panel_decision", which waits for "panel"`},
		{"escalation", "output:", fmt.Sprintf(aside, ""), "error stray_node /nodes/5", "remove it"},
		{"escalation", "output:", strings.Replace(fmt.Sprintf(aside, ""), "aside", "final", 1), "error duplicate_node /nodes/5/id", "/nodes/4"},
		{"escalation", "field: verdict", "field: verdcit", "error unknown_field /nodes/1/config/field", `did you mean "verdict"?`},
		{"escalation", "required: [verdict]", "required: []", "error optional_field /nodes/1/config/field", "add it to required"},
		{"escalation", "uncertain]", "null]", "error field_type /nodes/1/config/field", "never null"},
		{"escalation", "value: pass", "value: Pass", "error impossible_value /nodes/1/config/accept/predicate/value", `did you mean "pass"?`},
		{"escalation", "k: 2", "k: 1", "error ambiguous_reducer /nodes/1/config/reject/k", "at least 4"},
		{"escalation", "hours: 72", "hours: 2", "error hold_too_long /policy/claim_hold_minutes", "120 minutes"},
		{"escalation", "  findings:", "  citations:", "error reserved_field " + schema + "/properties/citations", "beside"},
		{"escalation", "type: object", "title: x", "error schema_not_object " + schema + "/type", "type: object"},
		{"single", "{type: boolean}", "{type: integer, enum: [a]}", "error field_type /nodes/1/config/field", "no value fits"},
		{"scored", "reject_lt: 3", "reject_lt: 4.5", "error ambiguous_reducer /nodes/1/config/reject_lt", "between 4 and 4.5"},

		{"escalation", "k: 2", "k: 1e300", "warning impossible_outcome /nodes/1/config/accept/k", "only 3 seats"},
		{"scored", "accept_gte: 4", "accept_gte: 5.5", "warning impossible_outcome /nodes/1/config/accept_gte", "always below 5.5"},
		{"scored", "reject_lt: 3", "reject_lt: 1", "warning impossible_outcome /nodes/1/config/reject_lt", "never below 1"},
		{"escalation", pool, "{rule: named_users, user_ids: [usr_0000000ana]}", "warning too_few_users /nodes/0/reviewers/eligibility/user_ids", "1 user cannot fill 3"},
		{"escalation", pool, "{rule: any_participant, user_ids: [usr_0000000ana]}", "warning ignored_key /nodes/0/reviewers/eligibility/user_ids", "named_users"},
		{"escalation", when + "    inputs", "    inputs", "warning missing_when /nodes/3/when", "node: panel_decision"},
		{"escalation", "    op: coalesce", when + "    op: coalesce", "warning conditional_output /nodes/4/when", "skipped"},
		{"escalation", "output:", fmt.Sprintf(aside, ", when: {node: panel_decision, outcome: accept}"), "warning no_effect /nodes/5", "cannot affect"},
		{"escalation", "independent: true", "independent: false", "warning dependent_answers /nodes/0/reviewers/independent", "independent: true"},
		{"scored", pool, "{rule: organization_members, organization_id: org_000000acme}", "warning excluded_pool /nodes/0/conflicts/exclude_submitter_organization", "nobody"},
		{"scored", "maxLength", "maxLenght", "warning unknown_keyword " + schema + "/properties/main_risk/maxLenght", `did you mean "maxLength"?`},
		{"scored", "minLength: 1", "format: emial", "warning unknown_format " + schema + "/properties/main_risk/format", `did you mean "email"?`},
		{"scored", "policy: {", "policy: {max_replacements_per_node: 2, ", "warning ignored_key /policy/max_replacements_per_node", "no effect"},
	} {
		p, problems := protocol.Validate(example(t, c.example, c.old, c.new))
		if len(problems) != 1 || (p != nil) != strings.HasPrefix(c.want, "warning") {
			t.Errorf("%q: got %v, want only %s", c.new, problems, c.want)
		} else if got := problems[0]; got.Severity+" "+got.Code+" "+got.Path != c.want || !strings.Contains(got.Message, c.words) {
			t.Errorf("%q: got %s %s, want %s with %q", c.new, got.Code, got, c.want, c.words)
		}
	}
}

func TestAllProblemsComeAtOnceInSourceOrder(t *testing.T) {
	_, problems := protocol.Validate(example(t, "single", "purpose: acceptance", "purpose: x", "field: worked", "field: y", "hours: 48", "hours: 1", "hidden: []", "hidden: [z]"))
	var got []string
	for _, p := range problems {
		got = append(got, fmt.Sprintf("%d:%d %s", p.Line, p.Column, p.Code))
	}
	if want := []string{"4:1 invalid_value", "11:67 invalid_value", "27:7 unknown_field", "31:1 hold_too_long"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestHashIsOfTheDataAsAuthored(t *testing.T) {
	p := mustValidate(t, example(t, "single"))
	canonical, err := jcs.Transform(p.JSON)
	if want := fmt.Sprintf("sha256:%x", sha256.Sum256(canonical)); err != nil || p.Hash != want {
		t.Errorf("got %s, want %s (%v)", p.Hash, want, err)
	}
	for _, same := range [][]byte{canonical, example(t, "single", "count: 1", "count: 1.0", "k: 1", "k: 10e-1")} {
		if q := mustValidate(t, same); q.Hash != p.Hash || q.Nodes[0].Review.Count != 1 || q.Nodes[1].Reduce.Accept.K != 1 {
			t.Errorf("another spelling reads differently: %s", same)
		}
	}
	if mustValidate(t, example(t, "single", "48}", "48, claim_hold_minutes: 120}")).Hash == p.Hash {
		t.Error("a default was filled in before hashing")
	}
}

func TestCompiledForm(t *testing.T) {
	p := mustValidate(t, example(t, "escalation",
		"      eligibility: {rule: campaign_reviewers}", "      allowed: [{provider: anthropic, model: a, config: {}}, {provider: anthropic, model: b, config: {effort: low, max_tokens: 300}}]",
		"kind: human", "kind: agent",
		"{rule: any_participant}", "{rule: named_users, user_ids: [usr_0000000ana]}\n      assistance: {required: true, allowed: [{provider: p, model: m}]}",
		"    title: Expert\n", "    skills: [{skill_version_id: skv_0000000000, requirement: required}]\n",
		"  claim_hold_minutes: 120\n", "",
		"nodes:\n", "nodes:\n  - {id: last, type: reduce, inputs: [final], op: coalesce, config: {}}\n", "output: final", "output: last"))
	var order []string
	for _, n := range p.Order {
		order = append(order, fmt.Sprint(n.Index, n.ID))
	}
	panel, expert := p.Node("panel").Review, p.Node("expert").Review
	for _, c := range [][2]any{
		{order, []string{"1panel", "2panel_decision", "3expert", "4expert_decision", "5final", "0last"}},
		{[]time.Duration{p.Deadline, p.Hold}, []time.Duration{72 * time.Hour, 2 * time.Hour}},
		{p.ReducerFields(), []string{"verdict"}},
		{p.Node("expert").Dependencies, []string{"panel", "panel_decision"}},
		{*p.Node("expert").When, protocol.When{Node: "panel_decision", Outcome: protocol.Unresolved}},
		{panel.Allowed, []protocol.HostedModel{{"anthropic", "a", "", 0}, {"anthropic", "b", "low", 300}}},
		{expert.Eligibility, protocol.Eligibility{Rule: protocol.NamedUsers, UserIDs: []string{"usr_0000000ana"}}},
		{expert.Assistance, protocol.AssistanceRule{Required: true, Allowed: []protocol.Model{{"p", "m"}}}},
		{expert.Skills, []protocol.Skill{{"skv_0000000000", true}}},
		{[]bool{panel.Hosted, expert.ExcludeSubmitter, expert.Hides(protocol.HideSubmitterIdentity), expert.Rubric.RationaleRequired}, []bool{true, true, true, true}},
		{[]bool{expert.Hosted, expert.ExcludeSubmitterOrganization, expert.Hides(protocol.HidePriorScores), expert.Rubric.ConfidenceRequired}, make([]bool, 4)},
	} {
		if !reflect.DeepEqual(c[0], c[1]) {
			t.Errorf("got %v, want %v", c[0], c[1])
		}
	}
}

func TestSizeLimitHoldsForSourceAndExpansion(t *testing.T) {
	long := strings.Repeat("x", protocol.MaxDocumentBytes/2)
	for _, source := range []string{"# " + long + long, "a: &a " + long + "\nb: *a"} {
		if _, problems := protocol.Validate([]byte(source)); len(problems) != 1 || problems[0].Code != "too_large" {
			t.Errorf("got %.200v", problems)
		}
	}
}

func TestLoadRunsWhatItCanAndRefusesTheRest(t *testing.T) {
	stored := string(mustValidate(t, example(t, "scored")).JSON)
	for _, c := range []struct{ old, new, refusal string }{
		{`"assignment_timeout_hours":336`, `"assignment_timeout_hours":1`, ""},
		{`"purpose":"ranking"`, `"purpose":"other"`, ""},
		{`v0.1`, `v0.2`, "/version"},
		{`"count":4`, `"count":1e9`, "/count"},
		{`"accept_gte":4`, `"accept_gte":"4"`, "/config"},
		{`"prior_nodes":[]`, `"prior_nodes":["decision"]`, "can never start"},
		{`"inputs":["jury"]`, `"inputs":[]`, "exactly one"},
		{`"output":"decision"`, `"output":"x"`, "no node"},
		{`"type":"string"`, `"$ref":"#"`, "recursion"},
		{`"maximum":5`, `"maximum":1e999999999`, "would change"},
	} {
		p, err := protocol.Load([]byte(strings.Replace(stored, c.old, c.new, 1)))
		if !strings.Contains(stored, c.old) || (p != nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("%s: got %v, want %q", c.new, err, c.refusal)
		}
	}
}
