package aggregate

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/protocol/jsondoc"
	"github.com/assize/assize/internal/quote"
)

// Limits on an answer.
const (
	// MaxAnswerBytes bounds the response, rationale, citations and assistance together.
	MaxAnswerBytes = 128 << 10
	maxCitations   = 200

	maxProviderLength = 60
	maxModelLength    = 120
)

// Canonicalize rewrites a caller's JSON text in RFC 8785 form, and returns the parsed value. It
// returns nil for an empty text, and also for an invalid one, whose problems it adds.
func Canonicalize(problems *refusal.Problems, path string, text *string) *jsondoc.Value {
	if *text == "" {
		return nil
	}
	value, found := jsondoc.ParseJSON([]byte(*text))
	if len(found) > 0 {
		problems.Within(path, found)
		return nil
	}
	*text = string(value.Canonical())
	return value
}

// checkAnswer returns the answer in the form in which it is recorded. If the answer fails the
// node's rubric, it also returns a refusal that lists every problem.
func (p *Process) checkAnswer(node *protocol.Node, given *ev.Answer) (*ev.Answer, error) {
	const notRecorded = "the answer was not recorded and your claim is still open; fix these and submit again"
	var problems refusal.Problems
	answer := &ev.Answer{
		ResponseJson: given.GetResponseJson(), RationaleMd: given.GetRationaleMd(),
		Citations: given.GetCitations(), Assistance: proto.CloneOf(given.GetAssistance()),
	}
	if given != nil {
		answer.Confidence = given.Confidence
	}
	response := Canonicalize(&problems, "/response", &answer.ResponseJson)
	if answer.Assistance != nil {
		Canonicalize(&problems, "/assistance/config", &answer.Assistance.ConfigJson)
	}
	if size := proto.Size(answer); size > MaxAnswerBytes {
		problems.Add("too_large", "", "the answer is %d bytes, and the limit is %d (128 KiB)", size, MaxAnswerBytes)
		return answer, problems.Refuse(refusal.InvalidResponse, notRecorded)
	}

	rubric := &node.Review.Rubric
	checkResponse(&problems, rubric, p.Rules().Dialect, answer.ResponseJson, response)
	if rubric.RationaleRequired && strings.TrimSpace(answer.RationaleMd) == "" {
		problems.Add("required", "/rationale_md", "is required: give the justification that you want read")
	}
	p.checkCitations(&problems, node, answer.Citations)
	switch confidence := answer.Confidence; {
	case confidence == nil && rubric.ConfidenceRequired:
		problems.Add("required", "/confidence", "is required: a number from 0 to 1")
	case confidence != nil && !(*confidence >= 0 && *confidence <= 1): // NaN fails too
		problems.Add("out_of_range", "/confidence", "is %v, and must be from 0 to 1", *confidence)
	}
	checkAssistance(&problems, node.Review.Assistance, answer.Assistance)
	return answer, problems.Refuse(refusal.InvalidResponse, notRecorded)
}

// checkResponse checks a response against the rubric's schema. response is the parsed text, or nil
// if the text could not be parsed.
func checkResponse(problems *refusal.Problems, rubric *protocol.Rubric, dialect protocol.Dialect, text string, response *jsondoc.Value) {
	switch {
	case text == "":
		problems.Add("required", "/response", "is required: a JSON object that meets the rubric's response_schema")
	case response != nil:
		problems.Within("/response", rubric.Check(response, dialect))
	}
}

// Shortcomings returns what keeps an answer from meeting a review node's rubric.
func (p *Process) Shortcomings(nodeID string, answer *ev.Answer) []jsondoc.Problem {
	if _, err := p.checkAnswer(p.Plan.Node(nodeID), answer); err != nil {
		return refusal.As(err).Problems
	}
	return nil
}

func (p *Process) checkCitations(problems *refusal.Problems, node *protocol.Node, citations []*ev.Citation) {
	if wanted := node.Review.Rubric.MinCitations; len(citations) < wanted {
		problems.Add("too_few", "/citations", "has %d, and the rubric asks for at least %d", len(citations), wanted)
	}
	if len(citations) > maxCitations {
		problems.Add("too_many", "/citations", "has %d, and the limit is %d", len(citations), maxCitations)
		return
	}
	var materials []*v1.Material
	for i, citation := range citations {
		uri := citation.GetUri()
		if !protocol.IsAbsoluteURI(uri) {
			problems.Add("invalid", fmt.Sprintf("/citations/%d/uri", i), "must be the assize: URI of one of your materials, or an absolute URI such as https://example.org/paper")
			continue
		}
		if scheme, _, _ := strings.Cut(uri, ":"); !strings.EqualFold(scheme, materialScheme) {
			continue
		}
		if materials == nil {
			materials = p.materials(node)
		}
		if !slices.ContainsFunc(materials, func(material *v1.Material) bool { return material.Uri == uri }) {
			problems.Add("unknown_material", fmt.Sprintf("/citations/%d/uri", i), "names no material of your bundle; copy the uri from there")
		}
	}
}

func checkAssistance(problems *refusal.Problems, rule protocol.AssistanceRule, declared *ev.Assistance) {
	if declared == nil {
		if rule.Required {
			problems.Add("required", "/assistance", "is required: declare the provider and model of the agent that assisted you")
		}
		return
	}
	problems.RequiredText("/assistance/provider", declared.Provider, maxProviderLength)
	problems.RequiredText("/assistance/model", declared.Model, maxModelLength)
	if len(rule.Allowed) == 0 || slices.Contains(rule.Allowed, protocol.Model{Provider: declared.Provider, Model: declared.Model}) {
		return
	}
	names := make([]string, len(rule.Allowed))
	for i, allowed := range rule.Allowed {
		names[i] = quote.Sprintf("provider %q with model %q", allowed.Provider, allowed.Model)
	}
	problems.Add("not_allowed", "/assistance", "must be exactly %s", strings.Join(names, ", or "))
}
