package protocol

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

// randomSchema uses every keyword that holds a subschema. Its leaves are among the given ones.
func randomSchema(random *rand.Rand, depth int, leaves []string) string {
	if depth == 0 || random.IntN(5) == 0 {
		return leaves[random.IntN(len(leaves))]
	}
	var keywords []string
	for _, keyword := range keywordNames {
		if keywordShapes[keyword] < oneSchema || random.IntN(6) > 0 {
			continue
		}
		one, other := randomSchema(random, depth-1, leaves), randomSchema(random, depth-1, leaves)
		keywords = append(keywords, fmt.Sprintf("%q:%s", keyword, map[shape]string{
			oneSchema: one, schemaList: "[" + one + "," + other + "]", schemaMap: `{"a":` + one + `,"b/~ é":` + other + "}",
		}[keywordShapes[keyword]]))
	}
	return "{" + strings.Join(keywords, ",") + "}"
}

// Earlier releases gave the library each schema whole, and recorded answers rely on its verdicts.
func TestConnectedSubschemasJudgeAsTheWholeSchemaDoes(t *testing.T) {
	leaves := strings.Fields(`true false {} {"type":"string"} {"type":["array","object"]} {"minimum":2} {"pattern":"^a"} {"required":["a"]}
		{"enum":[1,"a"]} {"format":"date"} {"maxItems":1} {"minContains":2,"contains":{"type":"number"}} {"dependentRequired":{"a":["c"]}}`)
	withReferences := append(slices.Clone(leaves), `{"$ref":"#/$defs/shared"}`, `{"$ref":"#/$defs/shared","maxLength":1}`)
	values := strings.Fields(`null 1 3 "a" "bc" [] [1] [1,"a",3] [[1],{"a":1}] {} {"a":1} {"a":"a","c":[3]} {"b/~é":3,"ba":{"a":[]}}`)
	values = append(values, `{"b/~ é":3,"a":{"b/~ é":"a"}}`)
	random, accepted, refused := rand.New(rand.NewPCG(1, 2)), 0, 0
	for range 400 {
		text := fmt.Sprintf(`{"allOf":[%s],"$defs":{"shared":%s}}`, randomSchema(random, 2, withReferences), randomSchema(random, 1, leaves))
		source, _ := jsondoc.ParseJSON([]byte(text))
		connected, problems := readOutline(source, Dialect1).compile()
		whole, err := compileKeywords(text, libraryFormats(Dialect1))
		if connected == nil || err != nil {
			t.Fatalf("%s: %v, %v", text, problems, err)
		}
		for _, answer := range values {
			value, _ := jsondoc.ParseJSON([]byte(answer))
			explain := func(compiled *jsonschema.Schema) []Problem {
				if err := compiled.Validate(native(value)); err != nil {
					return connected.explain(err, value)
				}
				return nil
			}
			got, want := explain(connected.root.compiled), explain(whole)
			if !slices.Equal(got, want) {
				t.Fatalf("%s under %s:\n got %v\nwant %v", answer, text, got, want)
			}
			if want == nil {
				accepted++
			} else {
				refused++
			}
		}
	}
	if accepted < 1000 || refused < 1000 {
		t.Errorf("%d answers were accepted and %d refused, which is too few of one", accepted, refused)
	}
}
