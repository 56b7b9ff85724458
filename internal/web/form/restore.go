package form

import (
	"encoding/json"
	"net/url"
	"slices"
	"strconv"
	"strings"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

// Stored returns what was typed into a draft, or false if it was not saved from a page.
func Stored(draft *v1.Draft) (values url.Values, typed bool) {
	typed = json.Unmarshal([]byte(draft.GetForm()), &values) == nil && values != nil
	return values, typed
}

// Restore returns the form of a draft, which may be nil or another client's.
func Restore(bundle *v1.Bundle, draft *v1.Draft) *Form {
	values, typed := Stored(draft)
	if !typed {
		values = Spread(bundle, draft)
	}
	return build(bundle, builder{values: values, format1: typed && draft.Revision == nil})
}

// Spread returns the form values that show a draft. No field of the draft is lost.
func Spread(bundle *v1.Bundle, draft *v1.Draft) url.Values {
	values := url.Values{}
	if draft == nil {
		return values
	}
	if response, _ := jsondoc.ParseJSON([]byte(draft.ResponseJson)); response != nil {
		shape := ShapeOf(bundle.GetRubric().GetResponseSchemaJson())
		spread(values, shape, "/response", response)
		b := builder{values: values}
		if b.field(shape, "/response", false); b.fields > maxFields/2 {
			values = url.Values{"/response" + asJSON: {draft.ResponseJson}}
		}
	} else if draft.ResponseJson != "" {
		values.Set("/response"+asJSON, draft.ResponseJson)
	}
	values.Set("/rationale_md", draft.RationaleMd)
	for i, citation := range draft.Citations {
		name := "/citations/" + strconv.Itoa(i)
		values.Add("/citations", strconv.Itoa(i))
		if slices.ContainsFunc(bundle.GetMaterials(), func(m *v1.Material) bool { return m.Uri == citation.Uri }) {
			values.Set(name+"/material", quote(citation.Uri))
		} else {
			values.Set(name+"/uri", citation.Uri)
		}
		values.Set(name+"/locator", citation.Locator)
		values.Set(name+"/quote", citation.Quote)
	}
	if draft.Confidence != nil {
		values.Set("/confidence", strconv.FormatFloat(*draft.Confidence, 'g', -1, 64))
	}
	values.Set("/assistance/provider", draft.Assistance.GetProvider())
	values.Set("/assistance/model", draft.Assistance.GetModel())
	if config := draft.Assistance.GetConfig(); config != nil {
		text, _ := json.Marshal(config.AsInterface()) // AsInterface yields only what JSON can hold
		values.Set("/assistance/config", string(text))
	}
	return values
}

// spread fills the controls of a shape from a value, so that reading them gives the same value.
func spread(values url.Values, shape *Shape, name string, value *jsondoc.Value) {
	switch kind := shape.Kind; {
	case kind == Group && value.Is(jsondoc.Object):
		rest := &jsondoc.Value{Kind: jsondoc.Object}
		for _, member := range value.Members {
			if listed := shape.Member(member.Key); listed.Kind != "" {
				spreadMember(values, listed, childName(name, member.Key), member.Value, false)
			} else {
				rest.Members = append(rest.Members, member)
			}
		}
		if len(rest.Members) > 0 {
			values.Set(name+extra, string(rest.JSON()))
		}
	case kind == List && value.Is(jsondoc.Array):
		values.Set(name, "")
		for i, each := range value.Items {
			values.Add(name, strconv.Itoa(i))
			spreadMember(values, shape.item, childName(name, strconv.Itoa(i)), each, true)
		}
	case (kind == Line || kind == Text) && value.Is(jsondoc.String) && strings.TrimSpace(value.Text) != "" && !strings.ContainsAny(value.Text, "\r\x00"):
		values.Set(name, calendars[shape.format].show(value.Text))
	case kind == Checks && value.Is(jsondoc.Array):
		for _, each := range value.Items {
			if option := string(each.Canonical()); !slices.Contains(values[name+checked], option) && shape.menu.has(option) {
				values.Add(name+checked, option)
			}
		}
	case kind == JSON, kind == Number && value.Is(jsondoc.Number):
		values.Set(name, string(value.JSON()))
	case (kind == Choice || kind == Menu) && shape.menu.has(string(value.Canonical())):
		values.Set(name, string(value.Canonical()))
	default:
		values.Set(name+asJSON, string(value.JSON()))
	}
}

// spreadMember uses a JSON box if the usual controls would change the value. For
// example, a blank item of a list would be left out.
func spreadMember(values url.Values, shape *Shape, name string, value *jsondoc.Value, isItem bool) {
	if blank := string(value.Canonical()); shape.Kind != JSON &&
		((blank == "null" && shape.nullable) || (blank == "[]" && shape.item != nil)) {
		values.Set(name+whenBlank, blank)
	} else {
		spread(values, shape, name, value)
	}
	field := (&builder{values: values}).field(shape, name, true)
	read, _ := jsondoc.ParseJSON([]byte(field.json))
	if read == nil || string(read.Canonical()) != string(value.Canonical()) || (isItem && !field.touched) {
		values.Del(name + whenBlank)
		values.Set(name+asJSON, string(value.JSON()))
	}
}
