package api

import (
	"bytes"
	"context"
	"io"
	"slices"

	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
)

// rubricTexts holds each rubric's JSON. A rubric is most of a bundle, and one
// immutable message is shared by every bundle of its node.
var rubricTexts, _ = lru.New[*v1.Rubric, []byte](256) // fails only for a size below 1

// MarshalWrite writes a bundle's rubric from rubricTexts. That is faster, and
// gives response_schema in the author's order, which a Struct has lost.
func (c jsonCodec) MarshalWrite(ctx context.Context, dst io.Writer, message any) error {
	holder, ok := message.(interface{ GetBundle() *v1.Bundle })
	if !ok || holder.GetBundle().GetRubric() == nil {
		return c.JSONCodec.MarshalWrite(ctx, dst, message)
	}
	bundle := holder.GetBundle()
	rubric := bundle.Rubric
	rubricText, err := c.rubricText(rubric)
	if err != nil {
		return err
	}
	// The response and its bundle are this call's own.
	outer := message.(proto.Message).ProtoReflect()
	outer.Clear(outer.Descriptor().Fields().ByName("bundle"))
	bundle.Rubric = nil
	bundleText, err := c.MarshalOptions.Marshal(bundle)
	if err != nil {
		return err
	}
	text, err := c.MarshalOptions.Marshal(outer.Interface())
	if err == nil {
		_, err = dst.Write(withMember(text, "bundle", withMember(bundleText, "rubric", rubricText)))
	}
	return err
}

func (c jsonCodec) rubricText(rubric *v1.Rubric) ([]byte, error) {
	if text, ok := rubricTexts.Get(rubric); ok {
		return text, nil
	}
	rest := proto.CloneOf(rubric)
	rest.ResponseSchema = nil
	text, err := c.MarshalOptions.Marshal(rest)
	if err != nil {
		return nil, err
	}
	text = withMember(text, "response_schema", []byte(rubric.ResponseSchemaJson))
	rubricTexts.Add(rubric, text)
	return text, nil
}

// withMember adds a member to a JSON object that has at least one.
func withMember(object []byte, key string, value []byte) []byte {
	return slices.Concat(bytes.TrimSuffix(object, []byte("}")), []byte(`,"`+key+`":`), value, []byte("}"))
}
