package protocol_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/assize/assize/internal/protocol"
)

// stored returns a protocol as an engine reads it from the log.
func stored(t *testing.T, x, defs string) *protocol.Protocol {
	t.Helper()
	p, err := protocol.Load(mustValidate(t, withSchema(t, x, defs)).JSON)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func messages(problems []protocol.Problem) string {
	var lines []string
	for _, problem := range problems {
		lines = append(lines, problem.Path+": "+problem.Message)
	}
	return strings.Join(lines, " | ")
}

func TestOneProtocolServesBothDialects(t *testing.T) {
	t.Parallel()
	const defs = `word: {pattern: '^\S+$'}, unused: {pattern: '\s', patternProperties: {'\s': {}}}`
	for _, c := range []struct{ schema, value, in1, in2 string }{
		{`{pattern: '^\S+\s\S+$'}`, `"山田\u3000太郎"`, `/x: must be text that matches "^\\S+\\s\\S+$", not "山田\u3000太郎"`, ""},
		{`{format: uri}`, `"see: page 3"`, "", `/x: must be in the format "uri", not "see: page 3"`},
		{`{items: {$ref: "#/$defs/word"}}`, `["a\u00a0"]`, "", `/x/0: must be text that matches "^\\S+$", not "a\u00a0"`},
		{`{not: {pattern: '\s'}}`, `"\u000b"`, "", `/x: must not match {"pattern":"\\s"} (under "not" in the schema)`},
		{`{propertyNames: {pattern: '^\S$'}}`, `{"\u3000":1}`, "", "/x/\u3000: " + `the key must be text that matches "^\\S$", not "\u3000"`},
		{`{patternProperties: {'^\S$': {}}, additionalProperties: false}`, `{"0":1,"\u3000":1}`, "", "/x/\u3000: " + `"\u3000" is not a known key; remove it`},
		{`{pattern: a, patternProperties: {b: {}, '\s/': {properties: {c: {dependentRequired: {d: [e]}}}}}}`, `{"\u3000/":{"c":{"d":1}}}`, "", "/x/\u3000~1/c/e: " + `"e" is required when "d" is set; add it`},
		{`{patternProperties: {'\s': {pattern: '^\s$'}}, properties: {a: {$ref: '#/properties/x/patternProperties/\s'}}}`, `{"a":"\u3000"}`, `/x/a: must be text that matches "^\\s$", not "\u3000"`, ""},
	} {
		p := stored(t, c.schema, defs)
		var group sync.WaitGroup
		for range 2 { // the first use of Dialect1 compiles it, and that may happen twice at once
			group.Go(func() {
				in1, in2 := messages(checkIn(t, p, protocol.Dialect1, c.value)), messages(checkIn(t, p, protocol.Dialect2, c.value))
				if in1 != c.in1 || in2 != c.in2 {
					t.Errorf("%s gives %q in dialect 1 and %q in dialect 2", c.schema, in1, in2)
				}
			})
		}
		group.Wait()
	}
}

func TestDialect2Patterns(t *testing.T) {
	t.Parallel()
	for pattern, c := range map[string]struct{ accepted, refused []string }{
		`[\s\S]`:                      {[]string{"a", "\n", "\u3000", "😀"}, []string{""}},
		`[^\S\n]`:                     {[]string{" ", "\u3000"}, []string{"\n", "a"}},
		`[\s-z]`:                      {[]string{"\ufeff", "-", "z"}, []string{"a"}},
		`[]\s]`:                       {[]string{"]", "\u3000"}, []string{"["}},
		`[[:digit:]\s]\s`:             {[]string{"1\u3000", "\u3000 "}, []string{"1]"}},
		`\[\s]`:                       {[]string{"[\u3000]"}, []string{"\u3000"}},
		`\\s[\\s]\\\s`:                {[]string{`\ss\` + "\u3000"}, []string{`\s \ `}},
		`\Q\s[\u0041\E\s`:             {[]string{`\s[\u0041` + "\u3000"}, []string{" [A "}},
		`\\u0041`:                     {[]string{`\u0041`}, []string{`\A`}},
		`\u00e9\u002A1`:               {[]string{"é*1"}, []string{"éé1"}},
		`[\u4E00-\u9FFF\u005D]+`:      {[]string{"山田]"}, []string{"a"}},
		`\uD83D\uDE00{2}`:             {[]string{"😀😀"}, []string{"😀"}},
		`[\uD83D\uDE00-\uD83D\uDE02]`: {[]string{"😁"}, []string{"😃"}},
		`[^\uD800-\uDFFF]`:            {[]string{"a", "😀"}, nil},
	} {
		t.Run(pattern, func(t *testing.T) {
			t.Parallel()
			expectVerdicts(t, stored(t, `{pattern: '^`+pattern+`$'}`, ""), protocol.Dialect2, c.accepted, c.refused)
		})
	}
}

func TestAPatternOnlyDialect2CanReadIsUsedInBoth(t *testing.T) {
	t.Parallel()
	expectVerdicts(t, stored(t, `{pattern: '^\u0041\s$'}`, ""), protocol.Dialect1, []string{"A\u3000"}, []string{"B "})
}

func TestKeysWithTheSameTranslationBothApply(t *testing.T) {
	t.Parallel()
	p := stored(t, `{patternProperties: {'\u0041': {minimum: 2}, '\x{0041}': {multipleOf: 2}}}`, "")
	if got := messages(check(t, p, `{"A":1}`)); got != "/x/A: must be a multiple of 2, not 1 | /x/A: must be at least 2, not 1" {
		t.Errorf("got %s", got)
	}
}

func TestAnInvalidPatternIsShownAsWritten(t *testing.T) {
	t.Parallel()
	for _, pattern := range []string{`(\u0041\s`, `[\u0042-\u0041]`, `[\x00-\s]`, `\u12`, `\u{41}`} {
		p, problems := protocol.Validate(withSchema(t, `{pattern: '`+pattern+`'}`, ""))
		if got := messages(problems); p != nil || !strings.Contains(got, fmt.Sprintf("%q", pattern)) || strings.Contains(got, `x{`) {
			t.Errorf("%s gives %s", pattern, got)
		}
	}
}

func TestTranslationDoesNotCountAgainstTheLimits(t *testing.T) {
	t.Parallel()
	// With ECMA-262's spaces this class would be large enough to count twice.
	const class = `[acegikmoqsuwyACEGIKMOQSUWY\s]{1000}`
	stored(t, `{pattern: '`+strings.Repeat(class, 99)+`'}`, "")
	p := stored(t, `{patternProperties: {'`+strings.Repeat(`\s`, 450)+`': false}}`, "")
	if check(t, p, `{"`+strings.Repeat(`\u3000`, 450)+`":1}`) == nil {
		t.Error("the long key was not applied")
	}
}

func TestPredicateValuesAreCheckedInDialect2(t *testing.T) {
	t.Parallel()
	_, problems := protocol.Validate(example(t, "single", "worked: {type: boolean}", `worked: {type: string, pattern: '^\S\s\S$'}`,
		"value: true", `value: "a\u3000b"`, "value: false", `value: "\u3000 b"`))
	if len(problems) != 1 || problems[0].Code != "impossible_value" || !strings.Contains(problems[0].Path, "/reject/") {
		t.Errorf("got %v", problems)
	}
}
