package jsondoc_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/gowebpki/jcs"
	"golang.org/x/text/encoding/unicode"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

var accepted = map[string]string{
	`[yes, no, on, off, y, 2026-01-02, 12:30, 1_000, 0b1, 1.2.3]`:  `["yes","no","on","off","y","2026-01-02","12:30","1_000","0b1","1.2.3"]`,
	`[true, False, ~, null, "true", '1', !!str 1, !!int "1"]`:      `[true,false,null,null,"true","1","1",1]`,
	`[4, 4.0, 4e0, +4, .5, -.5, 5., 0x1F, 0o17, -0, 0e999999999,]`: `[4,4.0,4e0,4,0.5,-0.5,5,31,15,-0,0]`,
	"z: 1\na: 2\n1: 3\ntrue:\n":                                    `{"z":1,"a":2,"1":3,"true":null}`,
	"---\na: |\n  x\n  y\nb: >-\n  1\n...\n":                       `{"a":"x\ny\n","b":"1"}`,
	"a: &x [1]\nb: *x":                                             `{"a":[1],"b":[1]}`,
	"&k a: 1\nb: *k":                                               `{"a":1,"b":"a"}`,
	"- &a {x: 1, y: 1}\n- &b {y: 2, z: 2}\n- {<<: [*a, *b], x: 3}": `[{"x":1,"y":1},{"y":2,"z":2},{"y":1,"z":2,"x":3}]`,
	`{"<<": {a: 1}}`:                                               `{"<<":{"a":1}}`,
	"{\t\"a\" : \"\\ud83d\\ude00\\/\\\\ud800\\u0001\\u007f\"}":     "{\"a\":\"😀/\\\\ud800\\u0001\x7f\"}",
	`[9007199254740992, 0.1, 1e308, 5e-324, 1E+2]`:                 `[9007199254740992,0.1,1e308,5e-324,1E+2]`,
	`{"😀":1,"\ufb33":[],"é":{},"e":1e21,"":1e-7}`:                  "{\"😀\":1,\"\ufb33\":[],\"é\":{},\"e\":1e21,\"\":1e-7}",
}

func TestParse(t *testing.T) {
	for source, want := range accepted {
		if v, problems := jsondoc.Parse([]byte(source)); string(v.JSON()) != want {
			t.Errorf("%s\n got %s %v\nwant %s", source, v.JSON(), problems, want)
		}
	}
}

func aliasBomb(template string) string {
	source := "a0: &a0 {x: " + strings.Repeat("x", 50) + "}\n"
	for i := 1; i < 40; i++ {
		source += fmt.Sprintf(template, i, i-1)
	}
	return source
}

// refused maps a source to "code path line:column"; a shorter entry is a prefix of that.
var refused = map[string]string{
	"":                               "syntax  1:1",
	"# nothing\n":                    "syntax  1:1",
	"a: 1\n---\nb: 2":                "syntax  2:1",
	"a: 1\n b: 2":                    "syntax  2:3",
	"a: *missing":                    "syntax  1:4",
	"a: 010":                         "syntax /a 1:4",
	"a: !!binary aGk=":               "syntax /a 1:4",
	"a: !!int x":                     "syntax",
	"a: !include {b: 1}":             "syntax /a 1:4",
	"a: {{name}}":                    "syntax /a 1:5",
	"a: 1\nb:\n  c/d: 1\n  'c/d': 2": "duplicate_key /b/c~1d 4:3",
	"{\"é\":1,\n \"\\u00e9\":2}":     "duplicate_key /é 2:2",
	"a: &a [*a]":                     "bad_alias /a/0 1:8",
	"<<: 1":                          "bad_alias  1:1",
	`{"é":9007199254740993}`:         "inexact_number /é 1:6",
	`[1e999999999]`:                  "inexact_number /0 1:2",
	`[1e-999]`:                       "inexact_number /0 1:2",
	`[0.10000000000000000001]`:       "inexact_number /0 1:2",
	"a: 1e999":                       "inexact_number /a 1:4",
	"a: .nan":                        "inexact_number /a 1:4",
	"a: -.inf":                       "inexact_number /a 1:4",
	"a: 0x20000000000001":            "inexact_number /a 1:4",
	"a: 0xFFFFFFFFFFFFFFFFFF":        "inexact_number /a 1:4",
	`["\ud800"]`:                     "encoding /0 1:2",
	`["\udc00\ud800"]`:               "encoding /0 1:2",
	"a: 1\nb: caf\xe9":               "encoding  2:7",
	"a\x00:\x00":                     "encoding  1:2",

	"1" + strings.Repeat("0", 10000) + "e-100000":                                           "inexact_number",
	strings.Repeat("[", 101) + strings.Repeat("]", 101):                                     "too_deep",
	strings.Repeat("- ", 101) + "x":                                                         "too_deep",
	"- &a " + strings.Repeat("[", 99) + strings.Repeat("]", 99) + "\n- [*a]":                "too_deep",
	aliasBomb("a%[1]d: &a%[1]d [*a%[2]d, *a%[2]d]\n"):                                       "too_large",
	aliasBomb("a%[1]d: &a%[1]d {<<: [*a%[2]d, *a%[2]d]}\n"):                                 "too_large",
	"- &k " + strings.Repeat("k", 10000) + "\n" + strings.Repeat("- {*k : 1}\n", 1000) + "": "too_large",
}

func TestParseRefuses(t *testing.T) {
	for source, want := range refused {
		v, problems := jsondoc.Parse([]byte(source))
		if v != nil || len(problems) == 0 {
			t.Errorf("%.60q was accepted", source)
			continue
		}
		if p := problems[0]; !strings.HasPrefix(fmt.Sprintf("%s %s %d:%d", p.Code, p.Path, p.Line, p.Column), want) {
			t.Errorf("%.60q: got %s %.200s, want %s", source, p.Code, p, want)
		}
	}
}

func TestParseJSONIsStrict(t *testing.T) {
	for source, column := range map[string]int{`{a: 1}`: 2, `[1,]`: 4, `{} {}`: 4, ``: 1, `[01]`: 3} {
		if v, problems := jsondoc.ParseJSON([]byte(source)); v != nil || problems[0].Code != "syntax" || problems[0].Column != column {
			t.Errorf("%q: got %v, want a syntax error in column %d", source, problems, column)
		}
	}
}

func TestProblemsAreBounded(t *testing.T) {
	_, problems := jsondoc.ParseJSON([]byte("[" + strings.Repeat("1e999,", 500) + "1]"))
	if len(problems) != jsondoc.MaxProblems {
		t.Errorf("got %d problems", len(problems))
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, clean := range []string{"a: |\n  é😀\nb: 1\n", "{\"a\": \"é😀\\n\",\n\n\"b\": 1}"} {
		windows := strings.ReplaceAll(clean, "\n", "\r\n") + "\r\n\r\n"
		saved := []string{clean, windows, "\ufeff" + windows}
		for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
			wide, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(windows)
			if err != nil {
				t.Fatal(err)
			}
			saved = append(saved, wide)
		}
		for _, source := range saved {
			v, problems := jsondoc.Parse([]byte(source))
			if line, column := v.Position("/b"); string(v.JSON()) != `{"a":"é😀\n","b":1}` || line != 3 || column != 1 {
				t.Errorf("%q: got %s %v, with b at %d:%d", source, v.JSON(), problems, line, column)
			}
		}
	}
}

func TestFind(t *testing.T) {
	v, _ := jsondoc.Parse([]byte(`{"a/b": [1, {"~": 2}]}`))
	for pointer, want := range map[string]string{
		"/a~1b/1/~0": "2", "/a~1b/1/x/y": `{"~":2}`, "/a~1b/2": `[1,{"~":2}]`, "/a~1b/-1": `[1,{"~":2}]`, "": string(v.JSON()),
	} {
		if got := string(v.Find(pointer).JSON()); got != want {
			t.Errorf("%q: got %s, want %s", pointer, got, want)
		}
	}
	if v.Get("x").Get("y").Find("/z") != nil {
		t.Error("found something in an absent value")
	}
}

func TestNearest(t *testing.T) {
	candidates := []string{"pass", "fail", "maxLength", "eligibility"}
	for word, want := range map[string]string{"Pass": "pass", "fial": "fail", "maxLenght": "maxLength", "eligibilty": "eligibility", "maybe": "", "": ""} {
		if got := jsondoc.Nearest(word, candidates); got != want {
			t.Errorf("%q: got %q, want %q", word, got, want)
		}
	}
}

func TestProblemStaysText(t *testing.T) {
	p := jsondoc.Problem{Severity: "error", Path: "/\x1b[2J", Line: 2, Column: 3, Message: "is wrong"}
	if got, want := p.String(), `2:3: error: "/\x1b[2J": is wrong`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func FuzzParse(f *testing.F) { fuzz(f, jsondoc.Parse) }

func FuzzParseJSON(f *testing.F) { fuzz(f, jsondoc.ParseJSON) }

// fuzz holds that whatever is read survives a round trip, and has the canonical
// form that another implementation of RFC 8785 gives it.
func fuzz(f *testing.F, parse func([]byte) (*jsondoc.Value, []jsondoc.Problem)) {
	for _, cases := range []map[string]string{accepted, refused} {
		for source := range cases {
			f.Add([]byte(source[:min(len(source), 2000)]))
		}
	}
	f.Fuzz(func(t *testing.T, source []byte) {
		v, problems := parse(source)
		if (v == nil) == (len(problems) == 0) {
			t.Fatalf("value %v with problems %v", v, problems)
		}
		if v == nil {
			return
		}
		if again, problems := jsondoc.ParseJSON(v.JSON()); again == nil || !bytes.Equal(again.JSON(), v.JSON()) {
			t.Fatalf("%s reads back as %s %v", v.JSON(), again.JSON(), problems)
		}
		for _, form := range [][]byte{v.JSON(), source} {
			if !json.Valid(form) {
				continue
			}
			want, err := jcs.Transform([]byte("[" + string(form) + "]"))
			if got := "[" + string(v.Canonical()) + "]"; err != nil || got != string(want) {
				t.Fatalf("canonical form %s, want %s (%v)", got, want, err)
			}
		}
		checkNumbersAreExact(t, v)
	})
}

func checkNumbersAreExact(t *testing.T, v *jsondoc.Value) {
	t.Helper()
	if v.Kind == jsondoc.Number {
		authored, _ := new(big.Rat).SetString(v.Text)
		canonical, _ := new(big.Rat).SetString(string(v.Canonical()))
		if authored.Cmp(canonical) != 0 {
			t.Fatalf("%s became %s", v.Text, v.Canonical())
		}
	}
	for _, item := range v.Items {
		checkNumbersAreExact(t, item)
	}
	for _, m := range v.Members {
		checkNumbersAreExact(t, m.Value)
	}
}
