package api

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"slices"
	"strings"

	"connectrpc.com/connect/v2/connectproto"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/gate"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

// binaryCodec drops fields that this version does not know, which would
// otherwise travel into the log inside a citation or an artifact.
type binaryCodec struct {
	*connectproto.BinaryCodec
}

func newBinaryCodec() binaryCodec { return binaryCodec{connectproto.NewBinaryCodec()} }

func (binaryCodec) UnmarshalRead(ctx context.Context, src io.Reader, message any) error {
	data, err := gate.ReadAll(ctx, src)
	if err != nil {
		return err
	}
	if err := gate.HoldProto(ctx, data, message.(proto.Message).ProtoReflect().Descriptor()); err != nil {
		return err
	}
	return unreadable(proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(data, message.(proto.Message)))
}

// jsonCodec writes snake_case, refuses unknown fields, and lets no number in a
// caller's own JSON be rounded on its way into a Struct.
type jsonCodec struct {
	*connectproto.JSONCodec
}

func newJSONCodec() jsonCodec {
	codec := connectproto.NewJSONCodec()
	codec.MarshalOptions.UseProtoNames = true
	return jsonCodec{codec}
}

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

// maxNesting is far above jsondoc.MaxDepth, so that deep nesting is usually refused by jsondoc,
// whose error is clearer.
const maxNesting = 1000

func (jsonCodec) UnmarshalRead(ctx context.Context, src io.Reader, message any) error {
	data, err := gate.ReadAll(ctx, src)
	if err != nil {
		return err
	}
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	var response []byte
	submit, submits := message.(*v1.SubmitReviewRequest)
	if submits {
		data, response = lift(data, "response")
	}
	if err := gate.HoldJSON(ctx, data); err != nil {
		return err
	}
	if err := (protojson.UnmarshalOptions{RecursionLimit: maxNesting}).Unmarshal(data, message.(proto.Message)); err != nil {
		return unreadable(err)
	}
	if response != nil {
		if submit.ResponseJson != "" {
			return refusal.InvalidRequest.New("give response or response_json, not both")
		}
		submit.ResponseJson = string(response)
	}
	if holdsValues(message.(proto.Message)) {
		return checkValues(data)
	}
	return nil
}

func unreadable(err error) error {
	if err == nil {
		return nil
	}
	// protobuf starts its errors with "proto:" and one of two kinds of space.
	return refusal.InvalidRequest.New("the request could not be read: %.300s", strings.TrimSpace(strings.TrimPrefix(err.Error(), "proto:")))
}

// lift takes the text of one member out of a JSON object, so that the aggregate
// judges it as it was written, and leaves null in its place. Malformed JSON is
// left for protojson to describe.
func lift(object []byte, key string) (rest, value []byte) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return object, nil
	}
	for decoder.More() {
		name, err := decoder.Token()
		var raw json.RawMessage
		if err != nil || decoder.Decode(&raw) != nil {
			break
		}
		if end := int(decoder.InputOffset()); name == key && string(raw) != "null" {
			return slices.Concat(object[:end-len(raw)], []byte("null"), object[end:]), raw
		}
	}
	return object, nil
}

// holdsValues reports whether a request holds free-form JSON, whose numbers could have been rounded in decoding.
func holdsValues(request proto.Message) bool {
	switch request := request.(type) {
	case interface{ GetSubject() *v1.Subject }:
		return request.GetSubject().GetPriorScores() != nil || request.GetSubject().GetStageEvidence() != nil
	case *v1.ReportStageRequest:
		return request.Evidence != nil
	case *v1.SaveDraftRequest:
		return holdsValues(request.Draft)
	case interface{ GetAssistance() *v1.Assistance }:
		return request.GetAssistance().GetConfig() != nil
	}
	return false
}

func checkValues(request []byte) error {
	_, found := jsondoc.ParseJSON(request)
	// A confidence is a double by declaration, so rounding it loses nothing.
	problems := refusal.Problems(slices.DeleteFunc(found, func(problem jsondoc.Problem) bool {
		return problem.Path == "/confidence" || problem.Path == "/draft/confidence"
	}))
	return problems.Refuse(refusal.InvalidRequest, "the request's JSON cannot be recorded as it is")
}
