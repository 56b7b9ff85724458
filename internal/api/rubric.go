package api

import (
	"context"
	"io"

	"google.golang.org/protobuf/proto"

	"github.com/assize/assize/internal/gate"
)

var bundleEncoder = gate.NewResponseEncoder(gate.SchemaAsObjectAndText)

// MarshalWrite writes a message as JSON, with a rubric's response_schema in the author's order.
func (c jsonCodec) MarshalWrite(ctx context.Context, dst io.Writer, message any) error {
	response, ok := message.(proto.Message)
	if !ok || !gate.HasRubric(response) {
		return c.JSONCodec.MarshalWrite(ctx, dst, message)
	}
	text, err := bundleEncoder.Encode(response)
	if err == nil {
		_, err = dst.Write(text)
	}
	return err
}
