package aggregate

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/protocol/jsondoc"
	"github.com/assize/assize/internal/quote"
)

// The requirements that a hosted assignment can fail.
const (
	MeetsRubric       = "rubric"
	CompleteReply     = "complete_reply"
	NoRefusal         = "no_refusal"
	SendableMaterials = "sendable_materials"
)

const (
	// MaxKeptReplyBytes is how much of an invalid reply is recorded.
	MaxKeptReplyBytes = 32 << 10
	maxDetailBytes    = 4 << 10
	// maxNameBytes bounds each name and id that the provider gives.
	maxNameBytes = 256
)

// Judge returns the command that records a model's whole reply to a lease: a
// Reply if it is an answer that meets the rubric, and otherwise a Fail.
func (p *Process) Judge(assignmentID, text string, usage *ev.Usage) Command {
	_, node, err := p.leased(assignmentID)
	if err != nil {
		return Reply{AssignmentID: assignmentID} // Decide refuses this with the same error
	}
	answer, problems := p.readReply(node, text)
	if len(problems) == 0 {
		return Reply{assignmentID, answer, usage}
	}
	lines := make([]string, len(problems))
	for i, problem := range problems {
		lines[i] = cmp.Or(problem.Path, "the reply") + ": " + problem.Message
	}
	return Fail{assignmentID, &ev.Failure{Kind: FailedRequirement, Requirement: MeetsRubric, Detail: strings.Join(lines, "; "), Reply: text}, usage}
}

// readReply reads one JSON object, which may be inside a Markdown code fence, and checks it as an answer.
func (p *Process) readReply(node *protocol.Node, text string) (*ev.Answer, []jsondoc.Problem) {
	if fenced, ok := strings.CutPrefix(strings.TrimSpace(text), "```"); ok {
		text = strings.TrimSuffix(strings.TrimPrefix(fenced, "json"), "```")
	}
	root, problems := jsondoc.ParseJSON([]byte(text))
	if len(problems) > 0 {
		return nil, problems
	}
	answer, problems := answerFrom(root)
	if len(problems) > 0 {
		return nil, problems
	}
	return answer, p.Shortcomings(node.ID, answer)
}

// answerFrom reads a reply as an answer, and returns every way in which it has the wrong shape.
func answerFrom(root *jsondoc.Value) (*ev.Answer, []jsondoc.Problem) {
	var problems refusal.Problems
	read := jsondoc.StrictReader{Report: problems.Add}
	checkReplyKeys(&problems, "", root, "response", "rationale_md", "citations", "confidence")
	answer := &ev.Answer{RationaleMd: read.Text("", root, "rationale_md")}
	if response := root.Get("response"); response != nil {
		answer.ResponseJson = string(response.JSON())
	}
	for i, item := range read.Member("", root, "citations", jsondoc.Array).Items {
		at := fmt.Sprint("/citations/", i)
		checkReplyKeys(&problems, at, item, "uri", "locator", "quote")
		text := func(key string) string { return read.Text(at, item, key) }
		answer.Citations = append(answer.Citations, &ev.Citation{Uri: text("uri"), Locator: text("locator"), Quote: text("quote")})
	}
	if confidence, err := strconv.ParseFloat(read.Member("", root, "confidence", jsondoc.Number).Text, 64); err == nil {
		answer.Confidence = &confidence
	}
	return answer, problems
}

// checkReplyKeys reports a value that is not an object, or that has unknown keys. The problems are
// recorded in the log, so a key that the model made up is quoted and shortened.
func checkReplyKeys(problems *refusal.Problems, path string, value *jsondoc.Value, known ...string) {
	if !value.Is(jsondoc.Object) {
		problems.Add("invalid", path, "must be a JSON object")
	}
	for _, member := range value.UnknownMembers(known...) {
		problems.Add("unknown_key", path, "has the key %.80q, and may have only %s", member.Key, strings.Join(known, ", "))
	}
}

func clip(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}

// recordedFailure returns as much of a failure as is recorded.
func (r Rules) recordedFailure(failure *ev.Failure) *ev.Failure {
	reply := clip(failure.Reply, MaxKeptReplyBytes)
	kept := &ev.Failure{
		Kind: failure.Kind, Requirement: failure.Requirement, Detail: clip(failure.Detail, maxDetailBytes),
		Reply: reply, ReplyTruncated: failure.ReplyTruncated || reply != failure.Reply,
	}
	if r.RecordsResponder {
		kept.RefusalCategory = clip(failure.RefusalCategory, maxNameBytes)
	}
	return kept
}

// recordedUsage returns as much of a call's usage as is recorded, or nil for none.
func (r Rules) recordedUsage(usage *ev.Usage) *ev.Usage {
	if usage == nil {
		return nil
	}
	kept := &ev.Usage{InputTokens: usage.InputTokens, OutputTokens: usage.OutputTokens}
	if from := usage.Responder; from != nil && r.RecordsResponder {
		kept.Responder = &ev.Responder{Model: clip(from.Model, maxNameBytes), MessageId: clip(from.MessageId, maxNameBytes), ProviderAddress: from.ProviderAddress}
	}
	return kept
}

// ModelBehind returns the model that an assignment ran or its answer declared, if any.
func ModelBehind(assignment *v1.Assignment, answer *ev.Answer) protocol.Model {
	if hosted := assignment.Hosted; hosted != nil {
		return protocol.Model{Provider: hosted.Provider, Model: hosted.Model}
	}
	declared := answer.GetAssistance()
	return protocol.Model{Provider: declared.GetProvider(), Model: declared.GetModel()}
}

// DescribeModel puts a configuration in words, or returns "" for none.
func DescribeModel(model *ev.HostedModel) string {
	if model.GetEffort() == "" {
		return model.GetModel()
	}
	return fmt.Sprintf("%s (effort %s)", model.Model, model.Effort)
}

// DescribeResponder says what answered a call, or returns "" if that was not recorded.
func DescribeResponder(from *ev.Responder) string {
	if from == nil {
		return ""
	}
	address := "an address that is not the provider's own"
	if from.ProviderAddress {
		address = "the provider's own address"
	}
	return quote.Sprintf("message %q of %q, from %s", from.MessageId, from.Model, address)
}

// DescribeFailure puts a failure in one line, without its reply, or returns "" for none.
func DescribeFailure(failure *ev.Failure) string {
	text := events.Word(failure.GetKind())
	if failure.GetRequirement() != "" {
		text += " (" + failure.Requirement + ")"
	}
	if failure.GetRefusalCategory() != "" {
		text += quote.Sprintf(", in the category %q", failure.RefusalCategory)
	}
	if failure.GetDetail() != "" {
		text += quote.Sprintf(": %q", failure.Detail)
	}
	return text
}
