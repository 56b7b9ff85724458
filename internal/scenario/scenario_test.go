package scenario_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/assize/assize/internal/scenario"
)

func readProtocol(path string) ([]byte, error) {
	return os.ReadFile(filepath.Join("testdata", "scenarios", path))
}

func TestScenarios(t *testing.T) {
	files, err := filepath.Glob("testdata/scenarios/*.yaml")
	if err != nil || len(files) < 20 {
		t.Fatalf("found %d scenarios: %v", len(files), err)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			source, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			for _, failure := range scenario.Run(source, readProtocol) {
				t.Error(failure)
			}
		})
	}
}

func TestAWrongScenarioFailsAndSaysWhy(t *testing.T) {
	const head = "protocol: ../protocols/tiers.yaml\nsubject: {submitter: sam}\n"
	for body, want := range map[string]string{
		"expect: {status: completed}":                             "line 3: status: expected completed, got running",
		"expect: {outcome: accept}":                               "outcome: expected accept, got none",
		"expect: {nodes: {first: skipped}}":                       "node first: expected skipped, got open",
		"expect: {nodes: {frist: open}}":                          `did you mean "first"`,
		"expect: {state: running}":                                `expect has no key "state"`,
		"stepz: []":                                               `did you mean "steps"`,
		"steps: {claim: first}":                                   "steps must be a list",
		"steps: [{claim: first, as: sam}]":                        "expected success, got not_eligible",
		"steps: [{claim: first, as: ana, refused: no_open_seat}]": "expected the refusal no_open_seat, got success",
		"steps: [{claim: first, as: sam, refused: no_open_seat}]": "expected the refusal no_open_seat, got not_eligible",
		"steps: [{claim: d1, as: ana, refused: not_found}]":       `no review node "d1"`,
		"steps: [{claim: first}]":                                 "needs as",
		"steps: [{clam: first, as: ana}]":                         `did you mean "claim"`,
		"steps: [{claim: first, as: ana, wait: 1h}]":              `has no key "wait"`,
		"steps: [{wait: 3d}]":                                     "such as 90m",
		"steps: [{wait: -1h}]":                                    "such as 90m",
		"steps: [{leave: nowhere, as: ana}]":                      "not being in it",
		"expect: {carried: [ana]}":                                `carried: expected the answers of ["ana"], got those of []`,
		"steps: [{retry: why}]":                                   "would change nothing",
		"steps: [{}]":                                             "needs one of",
		"steps: [claim]":                                          "must be an object",
	} {
		failures := scenario.Run([]byte(head+body), readProtocol)
		if len(failures) != 1 || !strings.Contains(failures[0], want) {
			t.Errorf("%s: got %q, want one failure with %q", body, failures, want)
		}
	}
	for source, want := range map[string]string{
		"name: none":                       "protocol is required",
		"protocol: absent.yaml":            "could not be read",
		"protocol: {version: tfp.review/}": "the protocol is invalid",
		"a: 1\na: 2":                       "2:1",
	} {
		if failures := scenario.Run([]byte(source), readProtocol); len(failures) == 0 || !strings.Contains(failures[0], want) {
			t.Errorf("%s: got %q, want %q", source, failures, want)
		}
	}
}

func TestWrongVotesFailAndSayWhy(t *testing.T) {
	for body, want := range map[string]string{
		"votes: {first: fail}\nexpect: {outcome: accept}":           "expected accept, got reject\nline 3: the nodes stand so: first completed, d1 reject, second skipped",
		"votes: {first: pass, second: pass}\nexpect: {}":            "second has votes, and is not open",
		"votes: {first: [pass, pass]}\nexpect: {}":                  "2 votes, and only 1 seat",
		"votes: {first: Pass}\nexpect: {}":                          "/response/verdict",
		"votes: {first: {}}\nexpect: {}":                            "/response/verdict",
		"votes: {frist: pass}\nexpect: {}":                          `did you mean "first"`,
		"votes: {first: pass}":                                      "check nothing",
		"votes: {first: pass}\nsteps: []":                           "does not go with votes",
		"cases: []":                                                 "must be a list",
		"cases: [{name: odd, votes: {}, expect: {status: closed}}]": `got running (case "odd")`,
	} {
		if got := strings.Join(scenario.Run([]byte("protocol: ../protocols/tiers.yaml\n"+body), readProtocol), "\n"); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", body, got, want)
		}
	}
}

func TestAVoteNeedsOnlyTheFieldsThatReducersRead(t *testing.T) {
	withReport := func(path string) ([]byte, error) {
		source, err := readProtocol(path)
		return []byte(strings.Replace(string(source), "required: [verdict]", "required: [verdict, summary]", 1)), err
	}
	for _, failure := range scenario.Run([]byte("{protocol: ../protocols/strict.yaml, votes: {reviewer: pass}, expect: {outcome: accept}}"), withReport) {
		t.Error(failure)
	}
}
