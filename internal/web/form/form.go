package form

import (
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/structpb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

// Form is a rubric's fields with what was typed into them.
type Form struct {
	Response, Rationale, Citations, Confidence, Assistance *Field
	// Shortened means that the schema is too large to be shown in full as fields.
	Shortened bool
	// HasFocus means that one of the fields takes the focus.
	HasFocus bool

	root   *Field
	values url.Values
	answer *v1.Draft
}

// Problem is one line of the summary above a form.
type Problem struct {
	// Name is that of the field, or empty for a problem of the whole answer.
	Name, Label, Message string
}

// Typed returns the part of a posted form that is the answer, with line ends as
// they were typed and not as browsers send them.
func Typed(posted url.Values) url.Values {
	values := url.Values{}
	for name, texts := range posted {
		if strings.HasPrefix(name, "/") {
			for _, text := range texts {
				values.Add(name, strings.ToValidUTF8(strings.ReplaceAll(text, "\r\n", "\n"), "\uFFFD"))
			}
		}
	}
	return values
}

func shapeOfAnswer(bundle *v1.Bundle) *Shape {
	rubric := bundle.GetRubric()
	source := &Shape{Kind: Menu, Key: "material", Label: "Material"}
	for _, material := range bundle.GetMaterials() {
		source.Options = append(source.Options, Option{quote(material.Uri), material.Key})
	}
	citations := &Shape{Kind: List, Key: "citations", Label: "Citations", minItems: int(rubric.GetMinCitations()), item: &Shape{Kind: Group, Label: "Citation"}}
	citation := []*Shape{
		{Kind: Line, Key: "uri", Label: "Address", Limit: "any URL", Required: true},
		{Kind: Line, Key: "locator", Label: "Where in it", Limit: "page, section or line"},
		{Kind: Text, Key: "quote", Label: "Quote"},
	}
	if citations.Required = citations.minItems > 0; citations.Required {
		citations.Limit = span(strconv.Itoa(citations.minItems), "", "")
	}
	if len(source.Options) > 0 || bundle == nil {
		source.Required, citation[0].Label = true, "Or an address"
		citation = slices.Insert(citation, 0, source)
	}
	citations.item.setMembers(citation)
	assistance := &Shape{Kind: Group, Key: "assistance", Label: "Assistance", Help: "Name the agent that helped with this review.", Required: rubric.GetAssistanceRequired()}
	assistance.setMembers([]*Shape{
		{Kind: Line, Key: "provider", Label: "Provider", Required: true},
		{Kind: Line, Key: "model", Label: "Model", Required: true},
		{Kind: JSON, Key: "config", Label: "Configuration"},
	})
	for _, allowed := range rubric.GetAllowedAssistance() {
		assistance.Help += " Allowed: provider " + allowed.Provider + " with model " + allowed.Model + "."
	}
	answer := &Shape{Kind: Group, Required: true}
	answer.setMembers([]*Shape{
		ShapeOf(rubric.GetResponseSchemaJson()),
		{Kind: Text, Key: "rationale_md", Label: "Rationale", Limit: "Markdown", Help: "The justification that you want read.", Required: rubric.GetRationaleRequired()},
		citations,
		{Kind: Number, Key: "confidence", Label: "Confidence", Limit: "0 to 1", Required: rubric.GetConfidenceRequired()},
		assistance,
	})
	return answer
}

// New reads typed values.
func New(bundle *v1.Bundle, values url.Values) *Form { return build(bundle, builder{values: values}) }

// Late reads what was typed for a claim that has ended. Such a claim has no bundle, only a response schema.
func Late(schemaJSON string, values url.Values) *Form {
	bundle := &v1.Bundle{Rubric: &v1.Rubric{ResponseSchemaJson: schemaJSON}, Materials: []*v1.Material{{}}} // so that citations of materials are read too
	return New(bundle, values)
}

func build(bundle *v1.Bundle, b builder) *Form {
	root := b.field(shapeOfAnswer(bundle), "", false)
	parts := root.Children
	f := &Form{Response: parts[0], Rationale: parts[1], Citations: parts[2], Confidence: parts[3], Assistance: parts[4], Shortened: b.shortened, root: root, values: b.values}
	f.readAnswer()
	return f
}

func (f *Field) typed(key string) string {
	if child := f.child(key); child != nil && child.touched {
		return child.Value
	}
	return ""
}

func (f *Form) readAnswer() {
	f.answer = &v1.Draft{ResponseJson: f.Response.json, RationaleMd: f.Rationale.Value}
	for _, item := range f.Citations.Children {
		if item.json == "" {
			continue
		}
		citation := &ev.Citation{Uri: strings.TrimSpace(item.typed("uri")), Locator: item.typed("locator"), Quote: item.typed("quote")}
		if picked, _ := jsondoc.ParseJSON([]byte(item.typed("material"))); picked != nil && citation.Uri == "" {
			citation.Uri = picked.Text
		} else if picked != nil {
			item.Problems = []string{"has both a material and an address; keep one, and add another citation for the other"}
		}
		f.answer.Citations = append(f.answer.Citations, citation)
	}
	if confidence, err := strconv.ParseFloat(f.Confidence.json, 64); err == nil {
		f.answer.Confidence = &confidence
	}
	if declared := f.Assistance; declared.touched {
		f.answer.Assistance = &v1.Assistance{Provider: strings.TrimSpace(declared.typed("provider")), Model: strings.TrimSpace(declared.typed("model"))}
		if config := declared.child("config"); config != nil && config.json != "" {
			f.answer.Assistance.Config = new(structpb.Value)
			if err := protojson.Unmarshal([]byte(config.json), f.answer.Assistance.Config); err != nil {
				f.answer.Assistance.Config, config.Problems = nil, []string{err.Error()}
			}
		}
	}
}

// Draft returns exactly what was typed, and the parts of it that can be read as an answer.
func (f *Form) Draft() *v1.Draft {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(f.values) // lists of strings always have a JSON form
	f.answer.Form = text.String()
	return f.answer
}

// An Edit is a change to a list. One of its fields is set.
type Edit struct {
	// Add and Undo name a list, and Remove an item.
	Add, Remove, Undo string
}

// Edited returns the typed values after an edit, and the name of the field to go on from.
func (f *Form) Edited(edit Edit) (values url.Values, focus string) {
	values = maps.Clone(f.values)
	forget := func(item *Field) {
		maps.DeleteFunc(values, func(name string, _ []string) bool { return within(name, strings.TrimSuffix(item.Name, asJSON)) })
	}
	var gone []*Field
	f.root.walk(nil, func(list *Field, _ []string) {
		if list.Kind != List {
			return
		}
		slots, next := []string{""}, 0
		for _, item := range append(slices.Clip(list.Children), list.Removed) {
			if item == nil {
				continue
			}
			slot, _ := strconv.Atoi(item.Slot) // the builder wrote it
			switch next = max(next, slot+1); {
			case item == list.Removed && list.Name == edit.Undo:
				slots, focus = append(slots, item.Slot), item.Name
				values.Del(list.Name + removed)
			case item == list.Removed:
			case item.Name != edit.Remove:
				slots = append(slots, item.Slot)
			case item.touched:
				focus, gone = list.Name, append(gone, list.Removed)
				values.Set(list.Name+removed, item.Slot)
			default:
				focus, gone = list.Name, append(gone, item)
			}
		}
		if list.Name == edit.Add {
			slots, focus = append(slots, strconv.Itoa(next)), childName(list.Name, strconv.Itoa(next))
		}
		values[list.Name] = slots
	})
	for _, item := range gone {
		if item != nil {
			forget(item)
		}
	}
	return values, focus
}

// Focus marks the named field, or the first control of a group, to take the focus.
func (f *Form) Focus(name string) {
	f.root.walk(nil, func(field *Field, _ []string) {
		if name != "" && field.Name == name {
			for field.Kind == Group && len(field.Children) > 0 {
				field = field.Children[0]
			}
			field.Focused, f.HasFocus = true, true
		}
	})
}

// ClearProblems is for a form that was not submitted, because its input may be unfinished.
func (f *Form) ClearProblems() {
	f.root.walk(nil, func(field *Field, _ []string) { field.Problems = nil })
}

// Place attaches each of the engine's problems to its field, or to the nearest enclosing
// field. A field that could not be read keeps its own problem, which names the cause.
func (f *Form) Place(problems []*v1.Problem) {
	unread := map[*Field]bool{}
	f.root.walk(nil, func(field *Field, _ []string) { unread[field] = len(field.Problems) > 0 })
	for _, problem := range problems {
		field, steps := f.root, strings.Split(problem.Path, "/")[1:]
		for len(steps) > 0 && field.child(steps[0]) != nil {
			field, steps = field.child(steps[0]), steps[1:]
		}
		message := problem.Message
		switch {
		case len(steps) > 0:
			message = "at /" + strings.Join(steps, "/") + ": " + message
		case (problem.Code == "required" || problem.Code == "missing_key") && !field.touched:
			message = "needs an answer"
		case field.Key == "uri" && strings.HasPrefix(field.Name, "/citations/") && problem.Code == "invalid":
			message = "choose a material, or give a whole address such as https://example.org/paper"
		}
		if !unread[field] {
			field.Problems = append(field.Problems, message)
		}
	}
}

// Problems lists every field's problems in the page's order.
func (f *Form) Problems() (problems []Problem) {
	f.root.walk(nil, func(field *Field, trail []string) {
		if len(trail) > 1 && strings.HasPrefix(field.Name, "/response/") {
			trail = trail[1:]
		}
		for _, message := range field.Problems {
			problems = append(problems, Problem{field.Name, strings.Join(trail, " › "), message})
		}
	})
	return problems
}
