package mcp

import (
	"bytes"
	"encoding/json"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
)

// show returns a response as the API writes it in JSON, but for a bundle's
// response schema, which comes once, in its author's order.
func show(response proto.Message) (*sdk.CallToolResult, error) {
	var responseSchema json.RawMessage
	if holder, ok := response.(interface{ GetBundle() *v1.Bundle }); ok && holder.GetBundle() != nil {
		bundle := holder.GetBundle()
		responseSchema = json.RawMessage(bundle.Rubric.ResponseSchemaJson)
		bundle.Rubric = proto.CloneOf(bundle.Rubric) // every bundle of the node shares it
		bundle.Rubric.ResponseSchema, bundle.Rubric.ResponseSchemaJson = nil, ""
	}
	object, err := marshal(response)
	if err == nil && responseSchema != nil {
		object, err = with(object, responseSchema, "bundle", "rubric", "response_schema")
	}
	if err != nil {
		return nil, err
	}
	return result(object)
}

func marshal(message proto.Message) (json.RawMessage, error) {
	return protojson.MarshalOptions{UseProtoNames: true}.Marshal(message)
}

// with returns a JSON object with a value set at a path of keys.
func with(object, value json.RawMessage, path ...string) (_ json.RawMessage, err error) {
	if len(path) == 0 {
		return value, nil
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(object, &members); err != nil {
		return nil, err
	}
	if members[path[0]], err = with(members[path[0]], value, path[1:]...); err != nil {
		return nil, err
	}
	return encode(members)
}

// encode writes compact JSON, and leaves <, > and & for a model to read and quote as they are.
func encode[T any](value T) (json.RawMessage, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes()), err
}

// result gives a value both as structured content and as text, since clients
// show a model one or the other. Either way, users' text stays inside JSON strings.
func result[T any](value T, more ...sdk.Content) (*sdk.CallToolResult, error) {
	object, err := encode(value)
	if err != nil {
		return nil, err
	}
	return &sdk.CallToolResult{StructuredContent: object, Content: append([]sdk.Content{&sdk.TextContent{Text: string(object)}}, more...)}, nil
}
