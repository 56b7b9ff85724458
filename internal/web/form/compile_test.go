package form_test

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/web/form"
)

const optional = `{"type": "object", "required": ["pages"], "properties": {
	"note": {"anyOf": [{"type": "string"}, {"type": "null"}], "default": null},
	"severity": {"anyOf": [{"$ref": "#/$defs/Severity"}, {"type": "null"}]},
	"pages": {"type": ["integer", "null"]},
	"zod": {"anyOf": [{"anyOf": [{"not": {}}, {"type": "boolean"}]}, {"type": "null"}]},
	"place": {"anyOf": [{"type": "object", "properties": {"city": {"type": "string"}}}, {"type": "null"}]},
	"flaws": {"type": "array", "uniqueItems": true, "items": {"$ref": "#/$defs/Severity"}},
	"day": {"type": "string", "format": "date"}, "hour": {"type": "string", "format": "time"}, "at": {"type": "string", "format": "date-time"},
	"mixed": {"type": ["string", "number"]}},
	"$defs": {"Severity": {"enum": ["low", "high"]}}}`

const union = `{"anyOf": [{"properties": {"kind": {"const": "clean"}}, "required": ["kind"]},
	{"properties": {"kind": {"const": "flawed"}, "page": {"type": ["integer", "null"]}, "fixes": {"type": "array", "items": {"type": "string"}}}, "required": ["kind", "page", "fixes"]}]}`

func describe(schema string) string {
	var fields []string
	for _, field := range form.New(bundleOf(schema), url.Values{}).Response.Children {
		text := field.Key + "=" + string(field.Kind)
		for _, option := range field.Options {
			text += " " + option.Label
		}
		if field.Kind == form.Line {
			text += " " + field.InputType()
		}
		fields = append(fields, strings.TrimSpace(text+" "+field.Help))
	}
	return strings.Join(fields, "; ")
}

func TestEveryQuestionHasAControl(t *testing.T) {
	const verdict = `"properties": {"verdict": {"oneOf": [{"const": 1, "title": "Keep"}, {"const": 2, "title": "Drop"}]}}`
	for schema, want := range map[string]string{
		union: "kind=choice clean flawed; page=number Only if Kind is “flawed”.; fixes=list Only if Kind is “flawed”.",
		optional: "note=text; severity=choice low high; pages=number; zod=choice Yes No; place=group; flaws=checks low high; " +
			"day=line date; hour=line time; at=line datetime-local; mixed=json",
		`{` + verdict + `, "if": {"properties": {"verdict": {"const": 2}}}, "then": {"required": ["why"], "properties": {"why": {"enum": ["a", "b"]}}},
			"else": {"properties": {"why": false, "praise": {"type": "string"}}}}`: "verdict=choice Keep Drop; why=choice a b Only if Verdict is “Drop”.; praise=text Only if Verdict is not “Drop”.",
		`{` + verdict + `, "allOf": [{"if": {"properties": {"verdict": {"const": 1}}}, "then": {"properties": {"why": {"enum": ["a"]}}}},
			{"if": {"properties": {"verdict": {"const": 2}}}, "then": {"properties": {"why": {"enum": ["b"]}}}}]}`: "verdict=choice Keep Drop; why=choice a b Only if Verdict is “Keep”, or if Verdict is “Drop”.",
		`{` + verdict + `, "dependentSchemas": {"verdict": {"properties": {"n": {"type": "number"}}}}}`:                         "verdict=choice Keep Drop; n=number Only if Verdict is answered.",
		`{"required": ["kind"], "oneOf": [{"properties": {"kind": {"const": "a"}}}, {"properties": {"kind": {"const": "b"}}}]}`: "kind=choice a b",
	} {
		if got := describe(schema); got != want {
			t.Errorf("%s\n got %s\nwant %s", schema, got, want)
		}
	}
	if got := form.ShapeOf(optional).Boxes(); !slices.Equal(got, []string{"response.mixed"}) {
		t.Errorf("the boxes are %v", got)
	}
}

func TestTheNewControlsGiveTheirJSON(t *testing.T) {
	f := form.New(bundleOf(optional), url.Values{
		"/response/flaws~checked": {`"low"`, `"high"`}, "/response/day": {"2026-02-28"}, "/response/hour": {"09:30"}, "/response/at": {"2026-02-28T09:30"},
	})
	if got, want := f.Draft().ResponseJson, `{"pages":null,"flaws":["low","high"],"day":"2026-02-28","hour":"09:30:00Z","at":"2026-02-28T09:30:00Z"}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestAnAgentsOptionalFieldsKeepTheirControls(t *testing.T) {
	for response, boxes := range map[string]int{
		`{"note":null,"severity":null,"pages":null,"place":null,"flaws":[]}`:                                         1,
		`{"pages":3,"flaws":["high"],"day":"soon","hour":"09:30:00+02:00","at":"2026-02-28T09:30:00Z"}`:              1,
		`{"pages":null,"flaws":["high","high"],"hour":"09:30","at":"2026-02-28T09:30:00.25Z","mixed":{"of":"type"}}`: 3,
	} {
		f := form.Restore(bundleOf(optional), &v1.Draft{ResponseJson: response})
		shown := slices.DeleteFunc(slices.Clone(f.Response.Children), func(field *form.Field) bool { return field.Kind != form.JSON })
		if got := f.Draft().ResponseJson; got != response || len(shown) != boxes {
			t.Errorf("%s became %s, with %d boxes", response, got, len(shown))
		}
	}
}

func TestNoneIsAnAnswerThatCanBeTakenBack(t *testing.T) {
	values := url.Values{"/response/kind": {`"flawed"`}}
	for _, field := range form.New(bundleOf(union), values).Response.Children[1:] {
		values.Set(field.None.Name, field.None.Value)
	}
	const none = `{"kind":"flawed","page":null,"fixes":[]}`
	if got := form.New(bundleOf(union), values).Draft().ResponseJson; got != none {
		t.Errorf("got %s, want %s", got, none)
	}
	for _, field := range form.Restore(bundleOf(union), &v1.Draft{ResponseJson: none}).Response.Children[1:] {
		if field.Kind == form.JSON || !field.None.Ticked {
			t.Errorf("an agent's %s is a %s with %v", field.Key, field.Kind, field.None)
		}
	}
}

func TestTheNameOfATypeIsNoQuestion(t *testing.T) {
	shape := form.ShapeOf(`{"properties": {"novelty": {"$ref": "#/$defs/Rating"}, "all": {"type": "array", "items": {"$ref": "#/$defs/Rating"}}},
		"$defs": {"Rating": {"title": "Rating", "enum": [1, 2]}}}`)
	if got := shape.Member("novelty").Label + ", " + shape.Member("all").Item().Label; got != "Novelty, Rating" {
		t.Errorf("the labels are %s", got)
	}
}

func TestADraftOfFormat1OpensWhole(t *testing.T) {
	typed := `{"/response/note": ["\"a\""], "/response/place": ["{\"city\": \"Oslo\"}"], "/response/pages": ["4"], "/response/day": ["1 May"],
		"/response/flaws": ["", "0"], "/response/flaws/0": ["\"high\""]}`
	f := form.Restore(bundleOf(optional), &v1.Draft{Form: typed})
	if got, want := f.Draft().ResponseJson, `{"note":"a","pages":4,"place":{"city":"Oslo"},"flaws":["high"],"day":"1 May"}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if day := f.Response.Children[6]; day.InputType() != "text" {
		t.Errorf("an input of type %s would drop %q", day.InputType(), day.Value)
	}
}

func TestBranchesThatMultiplyAreBounded(t *testing.T) {
	union := `{"anyOf":[` + strings.Repeat(`{"$ref":"#/$defs/wide"},`, 2000) + `{}]}`
	schema := fmt.Sprintf(`{"properties":{%s},"$defs":{"union":%s,"wide":{"properties":{%s}}}}`,
		members(300, `{"$ref":"#/$defs/union"}`), union, members(1000, `{"type":"number"}`))
	if allocations := testing.AllocsPerRun(1, func() { form.ShapeOf(schema) }); allocations > 2e6 {
		t.Errorf("it takes %.0f allocations", allocations)
	}
}
