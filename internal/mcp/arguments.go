package mcp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

// arguments are those of one call, each as the JSON text that was sent. A null is left out.
type arguments map[string]json.RawMessage

// maxNesting is far above jsondoc.MaxDepth, so that deep nesting is usually
// refused by jsondoc, whose error is clearer.
const maxNesting = 1000

// read splits a call's arguments, and refuses names that are unknown, repeated or missing.
func (t tool) read(object json.RawMessage) (arguments, error) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if opening, _ := decoder.Token(); opening != nil && opening != json.Delim('{') {
		return nil, refusal.InvalidRequest.New("the arguments must be a JSON object")
	}
	var problems refusal.Problems
	given, known := arguments{}, slices.Concat(t.required, t.optional)
	for decoder.More() && len(problems) < jsondoc.MaxProblems {
		key, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return nil, err
		}
		switch name := key.(string); {
		case !slices.Contains(known, name):
			hint := ""
			if nearest := jsondoc.Nearest(name, known); nearest != "" {
				hint = "; did you mean " + nearest + "?"
			}
			problems.Add("unknown_field", "", "%s is not an argument%s", jsondoc.Quote(name), hint)
		case given[name] != nil:
			problems.Add("duplicate_key", "/"+name, "is given twice")
		case string(value) != "null":
			given[name] = value
		}
	}
	for _, name := range t.required {
		if given[name] == nil {
			problems.Add("required", "/"+name, "is required. %s", parameters[name].Description)
		}
	}
	return given, problems.Refuse(refusal.InvalidRequest, t.name+" takes "+strings.Join(known, ", "))
}

// protoPosition matches how protojson starts an error. Its position is in text that the caller never saw.
var protoPosition = regexp.MustCompile(`^proto:.(\(line \d+:\d+\): )?`)

// into sets the request's fields from the arguments of the same names.
func (a arguments) into(request proto.Message) error {
	var problems refusal.Problems
	fields := request.ProtoReflect().Descriptor().Fields()
	for i := range fields.Len() {
		name := string(fields.Get(i).Name())
		if name == "response_json" && a["response"] != nil {
			request.ProtoReflect().Set(fields.Get(i), protoreflect.ValueOfString(responseText(&problems, a["response"])))
		}
		if a[name] == nil || name == "response" {
			continue
		}
		one := request.ProtoReflect().New().Interface()
		if err := (protojson.UnmarshalOptions{RecursionLimit: maxNesting}).Unmarshal(fmt.Appendf(nil, "{%q:%s}", name, a[name]), one); err != nil {
			problems.Add("type", "/"+name, "must be %s (%.200s)", parameters[name].shape(), protoPosition.ReplaceAllString(err.Error(), ""))
			continue
		}
		proto.Merge(request, one)
	}
	if declared := a["assistance"]; declared != nil && len(problems) == 0 {
		// Its config has become a protobuf Value, which may have rounded a number.
		_, found := jsondoc.ParseJSON(declared)
		for _, problem := range found {
			problems.Add(problem.Code, "/assistance"+problem.Path, "%s", problem.Message)
		}
	}
	return problems.Refuse(refusal.InvalidRequest, "nothing was done; correct these arguments and call again")
}

// responseText returns the response as it was written, for the aggregate to
// judge. Models often send an object as a string that holds it.
func responseText(problems *refusal.Problems, response json.RawMessage) string {
	text := string(response)
	if inner := new(wrapperspb.StringValue); protojson.Unmarshal(response, inner) == nil {
		text = strings.TrimSpace(inner.Value)
	}
	if !strings.HasPrefix(text, "{") {
		problems.Add("type", "/response", "must be an object that meets the rubric's response_schema")
	}
	return text
}

// scalar reads an argument that is not a field of an API request. It accepts the
// same spellings as a field of that type would.
func (a arguments) scalar(name string, wrapper proto.Message) error {
	if a[name] != nil && protojson.Unmarshal(a[name], wrapper) != nil {
		return refusal.InvalidRequest.New("%s must be %s", name, parameters[name].shape())
	}
	return nil
}
