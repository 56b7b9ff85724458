package template

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/assize/assize/internal/protocol"
)

func anyOrganization(string) string { return "org_0123456789" }

func TestTextStaysTextAndNothingWarns(t *testing.T) {
	for _, template := range All() {
		for _, text := range []string{"null", "a: b # c", "\"'\\ %s *x &y", "one\r\n---\n\ttwo ", "é😀\u0085\u2028\ufeff\x7f\x1b\u00a0\U000e0001"} {
			o := Options{Title: text, Instructions: text, Eligibility: []string{"org:" + text}, DeadlineHours: new(1), Blind: true, OptionalRationale: true}
			source, err := Expand(template.Name, o, anyOrganization)
			if err != nil {
				t.Fatal(err)
			}
			p, problems := protocol.Validate([]byte(source))
			if review := p.Nodes[0].Review; len(problems) > 0 || p.Title != text || review.Rubric.InstructionsMD != text || review.Rubric.RationaleRequired || !review.Hides(protocol.HideSubmitterIdentity) {
				t.Errorf("%v\n%s", problems, source)
			}
		}
	}
}

func TestOnlyTheLastNodeOfADecisiveProtocolCannotBeUnsure(t *testing.T) {
	for _, template := range All() {
		source, err := Expand(template.Name, Options{Instructions: "a: *b", Decisive: true}, anyOrganization)
		p, problems := protocol.Validate([]byte(source))
		if err != nil || len(problems) > 0 {
			t.Fatalf("%v %v\n%s", err, problems, source)
		}
		var unsure []bool
		for _, node := range p.Nodes {
			if node.Review != nil && node.Review.Rubric.InstructionsMD == "a: *b" {
				unsure = append(unsure, strings.Contains(string(node.Review.Rubric.ResponseSchema), "uncertain"))
			}
		}
		if want := append(slices.Repeat([]bool{true}, len(template.Seats)-1), false); !slices.Equal(unsure, want) {
			t.Errorf("the nodes of %s may be unsure: %v", template.Name, unsure)
		}
	}
}

func TestAMisfitNamesItsOption(t *testing.T) {
	const panel, tiers = "parallel_k_of_n", "sequential_escalation"
	for _, c := range []struct {
		name, option string
		o            Options
	}{
		{"singel", "name", Options{}},
		{"single", "seats", Options{Seats: []int{2}}},
		{"single", "accept", Options{Accept: []int{1}}},
		{"panel_with_meta_review", "reject", Options{Reject: []int{1}}},
		{panel, "seats", Options{Seats: []int{26}}},
		{panel, "seats", Options{Seats: []int{100}}},
		{panel, "seats", Options{Seats: []int{0}}},
		{panel, "accept", Options{Accept: []int{4}}},
		{panel, "reject", Options{Accept: []int{1}, Reject: []int{1}}},
		{panel, "title", Options{Title: strings.Repeat("x", 201)}},
		{panel, "title", Options{Title: strings.Repeat("x", 300_000)}},
		{panel, "title", Options{Title: "\xff"}},
		{panel, "instructions", Options{Instructions: strings.Repeat("x", 20_001)}},
		{panel, "eligibility", Options{Eligibility: []string{"org:"}}},
		{panel, "eligibility", Options{Eligibility: []string{"users:ana"}}},
		{panel, "eligibility", Options{Eligibility: []string{"users:usr_0123456789"}}},
		{panel, "deadline_hours", Options{DeadlineHours: new(0)}},
		{panel, "hold_minutes", Options{DeadlineHours: new(1), HoldMinutes: new(60)}},
		{panel, "model", Options{Model: "claude-opus-5"}},
		{"scored_panel", "accept", Options{Accept: []int{11}}},
		{"scored_panel", "reject", Options{Accept: []int{4}, Reject: []int{7}}},
		{"hosted_judge", "eligibility", Options{Eligibility: []string{"any", "campaign"}}},
		{"hosted_judge", "seats", Options{Seats: []int{3}}},
		{tiers, "seats", Options{Seats: []int{3}}},
		{tiers, "seats", Options{Seats: []int{1, 1, 1, 1, 1, 1, 1, 1}}},
		{tiers, "eligibility", Options{Eligibility: []string{"any", "any", "any"}}},
	} {
		_, err := Expand(c.name, c.o, anyOrganization)
		if misfit, ok := errors.AsType[*OptionError](err); !ok || misfit.Option != c.option {
			t.Errorf("%s: want a misfit of %s, got %v", c.name, c.option, err)
		}
	}
}

func TestAModelMayBeNewerThanTheEngine(t *testing.T) {
	if source, err := Expand("hosted_judge", Options{Model: "claude-next"}, nil); err != nil || !strings.Contains(source, "claude-next") {
		t.Errorf("got %v for %s", err, source)
	}
}
