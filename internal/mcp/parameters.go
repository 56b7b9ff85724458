package mcp

import (
	"maps"
	"slices"
	"strings"

	v1 "github.com/assize/assize/gen/assize/v1"
)

// schema is the part of JSON Schema that every common client understands.
type schema struct {
	Type                 string            `json:"type"`
	Description          string            `json:"description,omitempty"`
	Enum                 []string          `json:"enum,omitempty"`
	Items                *schema           `json:"items,omitempty"`
	Properties           map[string]schema `json:"properties,omitempty"`
	Required             []string          `json:"required,omitempty"`
	AdditionalProperties *bool             `json:"additionalProperties,omitempty"`
}

// shape says in a few words what the schema accepts.
func (s schema) shape() string {
	switch {
	case s.Enum != nil:
		return "one of " + strings.Join(s.Enum, ", ")
	case s.Items != nil:
		return "a list, each item " + s.Items.shape()
	case s.Properties != nil:
		return "an object with the keys " + strings.Join(slices.Sorted(maps.Keys(s.Properties)), ", ")
	case s.Type == "integer":
		return "a whole number, 0 or more"
	default:
		return "a " + s.Type
	}
}

func text(description string) schema { return schema{Type: "string", Description: description} }

// parameters describes every argument. A name means the same in each tool, and in the API.
var parameters = map[string]schema{
	"process_id":    text("The process_id of a seat or an assignment."),
	"node_id":       text("The node_id of a seat from pick_review."),
	"assignment_id": text("The id of your assignment, from claim_review or my_reviews."),
	"campaign_id":   text("Only seats in this campaign."),
	"protocol_id":   text("Only seats of this protocol."),
	"purpose":       {Type: "string", Description: "Only seats with this purpose.", Enum: []string{"acceptance", "triage", "ranking", "audit"}},
	"page_size":     {Type: "integer", Description: "The most to list. Fewer come if they do not fit in one result."},
	"page_token":    text("The next_page_token of the page before."),
	"statuses": {
		Type: "array", Description: "Only assignments with these statuses. Default: all.",
		Items: &schema{Type: "string", Enum: assignmentStatuses()},
	},
	"response": {
		Type: "object", AdditionalProperties: new(true),
		Description: "Your answer: an object that meets bundle.rubric.response_schema.",
	},
	"rationale_md": text("The justification that you want others to read, in Markdown: findings and evidence."),
	"citations": {
		Type: "array", Description: "What your answer rests on; at least rubric.min_citations of them.",
		Items: &schema{Type: "object", Required: []string{"uri"}, AdditionalProperties: new(false), Properties: map[string]schema{
			"uri":     text("The assize: uri of a material in your bundle, or the absolute URI of an outside source. Never a download link."),
			"locator": text("Where in it, such as a page, a section or lines."),
			"quote":   text("Its exact words."),
		}},
	},
	"confidence": {Type: "number", Description: "How sure you are of the answer, from 0 to 1."},
	"assistance": {
		Type: "object", Description: "Declares you, the agent that helped. Always give it, truthfully.",
		Required: []string{"provider", "model"}, AdditionalProperties: new(false), Properties: map[string]schema{
			"provider": text("Who provides your model, spelled as in rubric.allowed_assistance if you are listed there."),
			"model":    text("Your model's id."),
			"config":   {Type: "object", AdditionalProperties: new(true), Description: "How you were run, such as the client. It is permanent: no secrets."},
		},
	},
	"reason":    text("Why you give the seat back, in a sentence."),
	"uri":       text("The uri of one of bundle.materials, or of a part listed in unread."),
	"offset":    {Type: "integer", Description: "Where to go on reading a text: the next_offset of the page before."},
	"link_only": {Type: "boolean", Description: "Return only a download link, to fetch the whole file with your own tools."},
}

func assignmentStatuses() (names []string) {
	for status := v1.AssignmentStatus(1); int(status) < len(v1.AssignmentStatus_name); status++ {
		names = append(names, status.String())
	}
	return names
}
