package gate

import (
	"bytes"
	"slices"
	"weak"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cache"
)

// maxRubricBytes is how much JSON of rubrics one ResponseEncoder keeps.
const maxRubricBytes = 8 << 20

// SchemaForms says in which forms a rubric's response schema is written.
type SchemaForms int

const (
	// SchemaAsObject writes response_schema only.
	SchemaAsObject SchemaForms = iota
	// SchemaAsObjectAndText writes response_schema_json too.
	SchemaAsObjectAndText
)

// A ResponseEncoder writes responses as JSON. It writes a bundle's
// response_schema with its keys in the author's order, which a protobuf Struct
// does not keep. It is safe for concurrent use.
type ResponseEncoder struct {
	forms SchemaForms
	// rubrics is keyed by pointer, because all the bundles of a node share one
	// immutable rubric. The rubric is most of a bundle, so this saves most of the work.
	// The pointer is weak, so that the JSON is all that the cache keeps in memory.
	rubrics *cache.Cache[weak.Pointer[v1.Rubric], []byte]
}

// NewResponseEncoder returns an encoder with an empty cache.
func NewResponseEncoder(forms SchemaForms) *ResponseEncoder {
	return &ResponseEncoder{forms, cache.New[weak.Pointer[v1.Rubric], []byte](maxRubricBytes)}
}

// HasRubric reports whether a response holds a bundle with a rubric.
func HasRubric(response proto.Message) bool { return bundleOf(response).GetRubric() != nil }

func bundleOf(response proto.Message) *v1.Bundle {
	if holder, ok := response.(interface{ GetBundle() *v1.Bundle }); ok {
		return holder.GetBundle()
	}
	return nil
}

var protoNames = protojson.MarshalOptions{UseProtoNames: true}

// Encode returns a response as JSON. It takes the bundle out of the response
// and the rubric out of the bundle, so the caller must not use either again.
func (e *ResponseEncoder) Encode(response proto.Message) ([]byte, error) {
	bundle := bundleOf(response)
	if bundle.GetRubric() == nil {
		return protoNames.Marshal(response)
	}
	rubricText, err := e.encodeRubric(bundle.Rubric)
	if err != nil {
		return nil, err
	}
	bundleText, err := marshalWithField(bundle, "rubric", rubricText)
	if err != nil {
		return nil, err
	}
	return marshalWithField(response, "bundle", bundleText)
}

func (e *ResponseEncoder) encodeRubric(rubric *v1.Rubric) ([]byte, error) {
	key := weak.Make(rubric)
	if text, ok := e.rubrics.Get(key); ok {
		return text, nil
	}
	own := proto.CloneOf(rubric)
	if e.forms == SchemaAsObject {
		own.ResponseSchemaJson = ""
	}
	text, err := marshalWithField(own, "response_schema", []byte(rubric.ResponseSchemaJson))
	if err == nil {
		e.rubrics.Put(key, text, len(text))
	}
	return text, err
}

// marshalWithField clears one field of a message, and returns the message as
// JSON with the given JSON text as that field's value.
func marshalWithField(message proto.Message, name protoreflect.Name, value []byte) ([]byte, error) {
	fields := message.ProtoReflect()
	fields.Clear(fields.Descriptor().Fields().ByName(name))
	object, err := protoNames.Marshal(message)
	if err != nil {
		return nil, err
	}
	key := `"` + string(name) + `":`
	if string(object) != "{}" {
		key = "," + key
	}
	return slices.Concat(bytes.TrimSuffix(object, []byte("}")), []byte(key), value, []byte("}")), nil
}
