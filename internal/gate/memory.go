package gate

import (
	"cmp"
	"context"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/assize/assize/internal/aggregate/refusal"
)

const (
	// maxValues is above what fits in the largest subject or answer.
	maxValues = 100_000
	// valueBytes estimates the memory that one decoded value takes, although its encoding can be
	// as short as two bytes.
	valueBytes = 256
)

// HoldJSON estimates the memory that a JSON message will take once it is decoded, and counts that
// against the limit of the request's class.
func HoldJSON(ctx context.Context, message []byte) error {
	values, quoted := 0, false
	for i := 0; i < len(message); i++ {
		switch c := message[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case !quoted && (c == ',' || c == '[' || c == '{'):
			values++
		}
	}
	return holdValues(ctx, len(message), values)
}

// HoldProto is HoldJSON for a binary message of a type.
func HoldProto(ctx context.Context, message []byte, of protoreflect.MessageDescriptor) error {
	return holdValues(ctx, len(message), countFields(message, of, protowire.DefaultRecursionLimit))
}

// countFields counts a message's length-delimited fields, at any depth. It stops at input that is
// malformed or too deep, which the decoder refuses anyway.
func countFields(message []byte, of protoreflect.MessageDescriptor, depth int) (count int) {
	for len(message) > 0 && depth > 0 {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			break
		}
		if kind == protowire.BytesType {
			count++
			if field := of.Fields().ByNumber(number); field != nil && field.Message() != nil {
				_, _, tag := protowire.ConsumeTag(message)
				inner, _ := protowire.ConsumeBytes(message[tag:])
				count += countFields(inner, field.Message(), depth-1)
			}
		}
		message = message[length:]
	}
	return count
}

func holdValues(ctx context.Context, size, values int) error {
	if values > maxValues {
		return refusal.TooLarge.New("a request may hold at most %d values; send bulky data as an artifact", maxValues)
	}
	return passOf(ctx).hold(int64(size + values*valueBytes))
}

// ReadAll reads a decompressed message of the context's request. It refuses the message as soon as
// it would exceed the memory limit of the request's class.
func ReadAll(ctx context.Context, message io.Reader) ([]byte, error) {
	return io.ReadAll(&countedReader{from: message, pass: passOf(ctx)})
}

// A countedReader counts what is read against the memory limit.
type countedReader struct {
	from io.Reader
	pass *pass
	size int64
}

func (c *countedReader) Read(buffer []byte) (int, error) {
	n, err := c.from.Read(buffer)
	c.size += int64(n)
	return n, cmp.Or(c.pass.hold(c.size), err)
}
