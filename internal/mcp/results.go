package mcp

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"sort"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/protobuf/proto"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/gate"
)

// Clients cut a long result short, or show the model only its start.
const (
	// maxWireBytes keeps a reply under 32 KiB, with room for what the SDK puts around its content.
	maxWireBytes = 31 << 10
	// maxShownBytes bounds what a model is shown. For a model that it does not know, Codex passes on 12,000 bytes.
	maxShownBytes = 11 << 10
)

var responseEncoder = gate.NewResponseEncoder(gate.SchemaAsObject)

// marshal returns the JSON that the API writes, without the second copy of a rubric's schema in
// response_schema_json. It is compact, because protojson's spacing differs between builds and a
// part's offsets must not.
func marshal(message proto.Message) (json.RawMessage, error) {
	object, err := responseEncoder.Encode(message)
	if err != nil {
		return nil, err
	}
	return encode(json.RawMessage(object))
}

// encode writes compact JSON, and leaves <, > and & for a model to read and quote as they are.
func encode[T any](value T) (json.RawMessage, error) {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSpace(out.Bytes()), err
}

// result gives an object both as structured content and as text, since clients
// show a model one or the other. Either way, users' text stays inside JSON strings.
func result(object json.RawMessage) *sdk.CallToolResult {
	return &sdk.CallToolResult{StructuredContent: object, Content: []sdk.Content{&sdk.TextContent{Text: string(object)}}}
}

// textBytes is the size of a text as the SDK escapes it.
func textBytes(text string) int {
	escaped, _ := json.Marshal(text) // a string cannot fail
	return len(escaped)
}

// share is how much of a result a JSON value takes, by the stricter of the two limits. A whole result is 1.
func share(value json.RawMessage) float64 {
	shown := float64(len(value)) / maxShownBytes
	if shown > 1 { // it cannot fit, and may be large to escape
		return shown
	}
	var structured bytes.Buffer
	json.HTMLEscape(&structured, value)
	return max(shown, float64(structured.Len()+textBytes(string(value)))/maxWireBytes)
}

func fits(object json.RawMessage) bool { return share(object) <= 1 }

// longest returns the greatest count, from 1 to most, whose object fits, and that object.
func longest(most int, objectOf func(count int) (json.RawMessage, error)) (count int, object json.RawMessage, err error) {
	count = sort.Search(most, func(i int) bool {
		tried, failure := objectOf(i + 1)
		if err = errors.Join(err, failure); failure != nil || !fits(tried) {
			return true
		}
		object = tried
		return false
	})
	if count == 0 && err == nil {
		err = errors.New("not even one item fits in a result")
	}
	return count, object, err
}

// refusalText returns a refusal's text. If that does not fit, its longest messages and paths are cut short.
func refusalText(refused *refusal.Error) string {
	text := refused.Error()
	for most := 4096; textBytes(text) > maxShownBytes; most /= 2 {
		shorter := refusal.Error{Reason: refused.Reason, Problems: slices.Clone(refused.Problems)}
		shorter.Message = "this error is cut short at each [...]; correct what it names and call again. " + clip(refused.Message, most)
		for i, problem := range shorter.Problems {
			shorter.Problems[i].Path, shorter.Problems[i].Message = clip(problem.Path, most), clip(problem.Message, most)
		}
		text = shorter.Error()
	}
	return text
}

func clip(text string, mostBytes int) string {
	if len(text) <= mostBytes {
		return text
	}
	return strings.ToValidUTF8(text[:mostBytes], "") + "[...]"
}
