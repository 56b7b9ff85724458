package aggregate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/protocol/jsondoc"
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
)

// Judge returns the command that records a model's whole reply to a lease: a
// Reply if it is an answer that meets the rubric, and otherwise a Fail.
func (p *Process) Judge(assignmentID, text string, usage *ev.Usage) Command {
	_, node, err := p.leased(assignmentID)
	if err != nil {
		return Reply{AssignmentID: assignmentID} // which is refused for the same reason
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

// readReply reads one JSON object, which may stand in a Markdown fence, and checks it as an answer.
func (p *Process) readReply(node *protocol.Node, text string) (*ev.Answer, []jsondoc.Problem) {
	if fenced, ok := strings.CutPrefix(strings.TrimSpace(text), "```"); ok {
		text = strings.TrimSuffix(strings.TrimPrefix(fenced, "json"), "```")
	}
	root, problems := jsondoc.ParseJSON([]byte(text))
	if len(problems) > 0 {
		return nil, problems
	}
	var r replyReader
	answer := r.answer(root)
	if len(r.problems) > 0 {
		return nil, r.problems
	}
	return answer, p.Shortcomings(node.ID, answer)
}

// A replyReader notes where a reply is not in the shape of an answer.
type replyReader struct {
	problems refusal.Problems
}

func (r *replyReader) answer(root *jsondoc.Value) *ev.Answer {
	r.object("", root, "response", "rationale_md", "citations", "confidence")
	answer := &ev.Answer{RationaleMd: r.member("", root, "rationale_md", jsondoc.String).Text}
	if response := root.Get("response"); response != nil {
		answer.ResponseJson = string(response.JSON())
	}
	for i, item := range r.member("", root, "citations", jsondoc.Array).Items {
		at := fmt.Sprint("/citations/", i)
		r.object(at, item, "uri", "locator", "quote")
		text := func(key string) string { return r.member(at, item, key, jsondoc.String).Text }
		answer.Citations = append(answer.Citations, &ev.Citation{Uri: text("uri"), Locator: text("locator"), Quote: text("quote")})
	}
	if confidence, err := strconv.ParseFloat(r.member("", root, "confidence", jsondoc.Number).Text, 64); err == nil {
		answer.Confidence = &confidence
	}
	return answer
}

func (r *replyReader) object(path string, value *jsondoc.Value, keys ...string) {
	if !value.Is(jsondoc.Object) {
		r.problems.Add("invalid", path, "must be a JSON object")
		return
	}
	for _, member := range value.Members {
		if !slices.Contains(keys, member.Key) {
			r.problems.Add("unknown_key", path, "has the key %.80q, and may have only %s", member.Key, strings.Join(keys, ", "))
		}
	}
}

// member returns an empty value for one that is absent, null or of another kind.
func (r *replyReader) member(path string, object *jsondoc.Value, key string, kind jsondoc.Kind) *jsondoc.Value {
	value := object.Get(key)
	if value.Is(kind) {
		return value
	}
	if value != nil && !value.Is(jsondoc.Null) {
		r.problems.Add("invalid", path+"/"+key, "must be %s, not %s", kind, value.Kind)
	}
	return new(jsondoc.Value)
}

// bounded returns a failure as it is recorded.
func bounded(failure *ev.Failure) *ev.Failure {
	clip := func(text string, limit int) string { return strings.ToValidUTF8(text[:min(len(text), limit)], "") }
	reply := clip(failure.Reply, MaxKeptReplyBytes)
	return &ev.Failure{
		Kind: failure.Kind, Requirement: failure.Requirement, Detail: clip(failure.Detail, maxDetailBytes),
		Reply: reply, ReplyTruncated: failure.ReplyTruncated || reply != failure.Reply,
	}
}

// ModelBehind returns the model that an assignment ran or declared, if any.
func (p *Process) ModelBehind(assignment *v1.Assignment) protocol.Model {
	if hosted := assignment.Hosted; hosted != nil {
		return protocol.Model{Provider: hosted.Provider, Model: hosted.Model}
	}
	declared := p.Answer(assignment.Id).GetAssistance()
	return protocol.Model{Provider: declared.GetProvider(), Model: declared.GetModel()}
}

// DescribeModel puts a configuration in words, or returns "" for none.
func DescribeModel(model *ev.HostedModel) string {
	if model == nil {
		return ""
	}
	return fmt.Sprintf("%s (effort %s)", model.Model, model.Effort)
}

// DescribeFailure puts a failure in one line, without its reply, or returns "" for none.
func DescribeFailure(failure *ev.Failure) string {
	text := events.Word(failure.GetKind())
	if failure.GetRequirement() != "" {
		text += " (" + failure.Requirement + ")"
	}
	if failure.GetDetail() != "" {
		text += fmt.Sprintf(": %q", failure.Detail)
	}
	return text
}
