package form_test

import (
	"net/url"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/protocol/jsondoc"
	"github.com/assize/assize/internal/web/form"
)

var bundle = &v1.Bundle{Materials: []*v1.Material{{Key: "a.txt", Uri: "assize:a"}}, Rubric: &v1.Rubric{ResponseSchemaJson: `{
	"type": "object", "required": ["rows"], "allOf": [{"properties": {"late": {"$ref": "#flag"}}}],
	"properties": {
		"n": {"type": "number"}, "a/b ~": {"type": "string"}, "pick": {"enum": ["x", 1, null]}, "any": {},
		"rows": {"type": "array", "items": {"$ref": "#/$defs/row"}},
		"grid": {"type": "array", "items": {"type": "array", "items": {"type": "number"}}},
		"inner": {"type": "object", "required": ["tags"], "properties": {"tags": {"type": "array", "items": {"type": "string"}}}}},
	"$defs": {"flag": {"$anchor": "flag", "type": "boolean", "title": "Was it late?"},
		"row": {"type": "object", "properties": {"n": {"type": "number"}}}}}`}}

func TestFieldsFollowTheAuthor(t *testing.T) {
	var got []string
	empty := form.New(bundle, url.Values{})
	for _, field := range empty.Response.Children {
		got = append(got, field.Label+"="+string(field.Kind)+field.Value)
	}
	if got, want := strings.Join(got, ","), "N=number,A/b ~=text,Pick=choice,Any=json,Rows=list,Grid=list,Inner=group,Was it late?=choice"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if draft := empty.Draft(); draft.ResponseJson != `{"rows":[]}` || draft.Confidence != nil || draft.Assistance != nil {
		t.Errorf("an untouched form gives %v", draft)
	}
}

func TestNumbersAreNeverRounded(t *testing.T) {
	for typed, want := range map[string]string{
		"+.50": `"n":0.50,`, "−007": `"n":-7,`, "5.": `"n":5,`, "1e3": `"n":1e3,`, "0": `"n":0,`,
		"0,5": "comma", "1,000": "comma", ".": "in digits", "NaN": "in digits", `1}`: "in digits", "9007199254740993": "9007199254740993",
	} {
		f := form.New(bundle, url.Values{"/response/n": {typed}})
		got := f.Draft().ResponseJson
		if refused := !strings.HasPrefix(want, `"`); refused != (len(f.Problems()) > 0) {
			t.Errorf("%q: problems %v", typed, f.Problems())
		} else if refused {
			got = f.Problems()[0].Message
		}
		if !strings.Contains(got, want) {
			t.Errorf("%q: got %s, want %s", typed, got, want)
		}
	}
}

func TestAnAgentsDraftLosesNothing(t *testing.T) {
	for _, response := range []string{
		`{"rows":[{"n":1,"odd":[2]},{},3],"unlisted":{"k":null},"n":0.1,"late":false,"pick":null}`,
		`{"rows":[],"grid":[],"inner":{"tags":[]},"a/b ~":"","any":null}`,
		`{"rows":"none","n":"7","pick":"y","a/b ~":"one\r\ntwo","grid":[[1,2],[]],"inner":{"tags":["", " ", "\nx"]}}`,
		`{"rows":[` + strings.Repeat(`{"n":1},`, 3000) + `{}]}`, `[1]`,
	} {
		draft := &v1.Draft{
			ResponseJson: response, RationaleMd: "\nWhy", Confidence: new(0.0),
			Citations:  []*ev.Citation{{Uri: "assize:a", Quote: "q"}, {Uri: "urn:x", Locator: "p. 2"}},
			Assistance: &v1.Assistance{Provider: "p", Model: "m", Config: structpb.NewNumberValue(2)},
		}
		got := form.Restore(bundle, form.Restore(bundle, draft).Draft()).Draft()
		before, _ := jsondoc.ParseJSON([]byte(response))
		after, problems := jsondoc.ParseJSON([]byte(got.ResponseJson))
		if after == nil || string(after.Canonical()) != string(before.Canonical()) {
			t.Errorf("%.200s became %.200s %v", response, got.ResponseJson, problems)
		}
		if got.Form, got.ResponseJson = "", response; !proto.Equal(got, draft) {
			t.Errorf("got %.300v", got)
		}
	}
}

func TestProblemsFindTheirItemPastBlankOnes(t *testing.T) {
	f := form.New(bundle, url.Values{"/response/rows": {"", "0", "4"}, "/response/rows/4/n": {"3"}})
	f.Place([]*v1.Problem{{Path: "/response/rows/0/n", Message: "too big"}, {Path: "/response/odd", Message: "unknown"}})
	got := f.Problems()
	if len(got) != 2 || got[0].Message != "at /odd: unknown" || got[1].Name != "/response/rows/4/n" {
		t.Errorf("got %v", got)
	}
}

func TestEditingAListOfLists(t *testing.T) {
	f := form.New(bundle, url.Values{
		"/response/grid": {"0", "1"}, "/response/grid/0": {"0"}, "/response/grid/0/0": {"1"}, "/response/grid/1": {"0"}, "/response/grid/1/0": {"2"},
	})
	values, focus := f.Edited(form.Edit{Add: "/response/grid/0"})
	values.Set(focus, "5")
	values, _ = form.New(bundle, values).Edited(form.Edit{Remove: "/response/grid/1"})
	values, _ = form.New(bundle, values).Edited(form.Edit{Add: "/response/grid"})
	if got := form.New(bundle, values).Draft().ResponseJson; got != `{"rows":[],"grid":[[1,5]]}` {
		t.Errorf("got %s", got)
	}
	values, _ = form.New(bundle, values).Edited(form.Edit{Undo: "/response/grid"})
	if got := form.New(bundle, values).Draft().ResponseJson; got != `{"rows":[],"grid":[[1,5],[2]]}` {
		t.Errorf("after Undo, got %s", got)
	}
}

func TestAWideSchemaGivesABoundedFormThatLosesNothing(t *testing.T) {
	wide := bundleOf(`{"properties":{` + members(9_000, `{"type":"number"}`) + `}}`)
	f := form.New(wide, url.Values{"/response/p0": {"1"}, "/response/p8998": {"2"}, "/response~extra": {`{"p8999":3}`}})
	if fields := len(f.Response.Children); fields > 1001 || !f.Shortened {
		t.Errorf("the form has %d fields, and Shortened is %v", fields, f.Shortened)
	}
	if got, want := f.Draft().ResponseJson, `{"p0":1,"p8998":2,"p8999":3}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for _, count := range []int{1_500, 9_000} {
		draft := &v1.Draft{ResponseJson: "{" + members(count, "1") + "}", Citations: []*ev.Citation{{Uri: "https://example.org"}}}
		if got := form.Restore(wide, draft).Draft(); got.ResponseJson != draft.ResponseJson || len(got.Citations) != 1 {
			t.Errorf("a draft with %d members came back as %.200v", count, got)
		}
	}
}

func TestRepeatedWordingIsBounded(t *testing.T) {
	long := strings.Repeat("a", 50_000)
	f := form.New(bundleOf(`{"properties":{`+members(900, `{"$ref":"#/$defs/a"}`)+`},"$defs":{"a":{"title":"`+long+`","description":"`+long+`","enum":["x","`+long+`"]}}}`),
		url.Values{"/response/p0": {`"x"`}, "/response/p899": {`"x"`}})
	size := 0
	for _, field := range f.Response.Children {
		size += len(field.Label) + len(field.Help) + len(field.Options)*len(long)
	}
	if got, want := f.Draft().ResponseJson, `{"p0":"x","p899":"x"}`; got != want || size > 1<<20+10_000 || !f.Shortened {
		t.Errorf("got %s with %d bytes of wording, want %s", got, size, want)
	}
}
