package mcp

import (
	"bytes"
	"encoding/json"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/protobuf/proto"

	"github.com/assize/assize/internal/gate"
)

var responseEncoder = gate.NewResponseEncoder(gate.SchemaAsObject)

// show returns a response as a tool's result. It is the JSON that the API
// writes, without the second copy of a rubric's schema in response_schema_json.
func show(response proto.Message) (*sdk.CallToolResult, error) {
	object, err := marshal(response)
	if err != nil {
		return nil, err
	}
	return result(object)
}

func marshal(message proto.Message) (json.RawMessage, error) {
	return responseEncoder.Encode(message)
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
