package protocol_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/assize/assize/internal/protocol"
)

func allowing(t *testing.T, configuration string) []byte {
	return example(t, "escalation", "eligibility: {rule: campaign_reviewers}", "allowed: [{provider: anthropic, "+configuration+"}]", "kind: human", "kind: agent")
}

func TestAConfigurationThatWillProbablyBeDeclinedIsWarnedOf(t *testing.T) {
	t.Parallel()
	for configuration, want := range map[string]string{
		"model: claude-opus-5, config: {effort: max}":    "",
		"model: claude-haiku-4-5, config: {}":            "",
		"model: claude-haiku-4-5, config: {effort: low}": "unsupported_effort /nodes/0/reviewers/allowed/0/config/effort",
		"model: claude-opus-5.5, config: {}":             `unknown_model /nodes/0/reviewers/allowed/0/model this version of the engine does not know the model "claude-opus-5.5"; did you mean "claude-opus-5-5"?`,
		"model: other, config: {}":                       "unknown_model",
	} {
		p, problems := protocol.Validate(allowing(t, configuration))
		got := ""
		for _, problem := range problems {
			got += fmt.Sprintln(problem.Code, problem.Path, problem.Message)
		}
		if p == nil || !strings.HasPrefix(got, want) || len(problems) != min(len(want), 1) {
			t.Errorf("%s gave %s", configuration, got)
		}
	}
}

func TestWritingOutADefaultAsksTheSame(t *testing.T) {
	t.Parallel()
	panel := func(config string) *protocol.Review {
		return mustValidate(t, allowing(t, "model: m, config: {"+config+"}")).Node("panel").Review
	}
	if !panel("").AsksSame(panel("effort: high, max_tokens: 16000")) || !panel("effort: max").AsksSame(panel("effort: max, max_tokens: 64000")) || panel("").AsksSame(panel("effort: low")) {
		t.Error("configurations are not compared by what they run")
	}
}
