package cli

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/assize/assize/internal/cli/console"
)

// A serverStream is the client's side of an RPC that answers in many messages.
type serverStream[Message any] interface {
	Receive() (Message, error)
	Close() error
}

// drain calls take for each message of a stream, and then closes the stream.
func drain[Message any](stream serverStream[Message], take func(Message) error) error {
	defer stream.Close()
	for {
		message, err := stream.Receive()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = take(message)
		}
		if err != nil {
			return err
		}
	}
}

func copyChunks[Message interface{ GetChunk() []byte }](stream serverStream[Message], to io.Writer) error {
	return drain(stream, func(message Message) error {
		_, err := to.Write(message.GetChunk())
		return err
	})
}

// saveNew creates a file, which must not exist yet. If writing fails, it removes the file.
func saveNew(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return fmt.Errorf("%w; name another file with --output", err)
	}
	if err := errors.Join(write(file), file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

// rawOutput is an io.Writer that prints with Console.Raw.
type rawOutput struct{ *console.Console }

func (o rawOutput) Write(data []byte) (int, error) {
	o.Raw(string(data))
	return len(data), o.Err()
}
