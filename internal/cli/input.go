package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

// maxInputBytes bounds what is read for one part of a request. The engine's own limits are lower.
const maxInputBytes = 1 << 20

// input is the content of a file, a flag or standard input, with the name that messages use for it.
type input struct {
	name    string
	content []byte
}

// readFile reads at most limit+1 bytes: enough to know that a file is too large.
func readFile(path string, limit int) (input, error) {
	file, err := os.Open(path)
	if err != nil {
		return input{name: path}, cannotRead(path, err)
	}
	defer func() { _ = file.Close() }()
	return readFrom(file, path, limit)
}

func readFrom(reader io.Reader, name string, limit int) (input, error) {
	content, err := io.ReadAll(io.LimitReader(reader, int64(limit)+1))
	if err != nil {
		return input{name: name}, cannotRead(name, err)
	}
	return input{name, content}, nil
}

func cannotRead(name string, err error) error {
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		err = failed.Err
	}
	return fmt.Errorf("cannot read %s: %w", name, err)
}

// read is readFile, with "-" for standard input.
func (a *app) read(path string, limit int) (input, error) {
	if path != "-" {
		return readFile(path, limit)
	}
	if a.stdinRead {
		return input{name: path}, usageErrorf("standard input (-) can be read only once")
	}
	a.stdinRead = true
	return readFrom(os.Stdin, "<stdin>", limit)
}

// readWhole is like read, but fails if the input is over the limit, so that a truncated
// input is never sent to the server.
func (a *app) readWhole(path string, limit int) (input, error) {
	in, err := a.read(path, limit)
	if err == nil && len(in.content) > limit {
		err = fmt.Errorf("%s is too large: it has over %d KiB", in.name, limit>>10)
	}
	return in, err
}

// readText reads a whole input of at most limit bytes, and returns it with its decoded text.
func (a *app) readText(path string, limit int) (input, string, error) {
	in, err := a.readWhole(path, limit)
	if err != nil {
		return in, "", err
	}
	text, err := in.text()
	return in, text, err
}

// openText opens a text of any size, with "-" for standard input. It decodes it as text does.
func (a *app) openText(path string) (text io.Reader, done func() error, err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return nil, nil, cannotRead(path, err)
		}
	}
	return transform.NewReader(file, unicode.BOMOverride(transform.Nop)), file.Close, nil
}

// text decodes UTF-8, or UTF-16 with a byte order mark.
func (in input) text() (string, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), in.content)
	if err != nil || !utf8.Valid(decoded) {
		line := 1 + bytes.Count(decoded[:max(bytes.IndexRune(decoded, utf8.RuneError), 0)], []byte("\n"))
		return "", fmt.Errorf("%s is not valid UTF-8: save it as UTF-8 (the first fault is on line %d)", in.name, line)
	}
	return string(decoded), nil
}

// textOrFile returns the text of the file at path, or inline if path is empty. A file's
// CRLF becomes LF and its trailing line breaks are dropped, so the result does not depend
// on the editor that saved it.
func (a *app) textOrFile(inline, path string) (string, error) {
	if path == "" {
		return inline, nil
	}
	_, text, err := a.readText(path, maxInputBytes)
	return strings.TrimRight(strings.ReplaceAll(text, "\r\n", "\n"), "\n"), err
}

// toJSON turns YAML or JSON into JSON text, refusing any number that would be rounded.
func (a *app) toJSON(in input) ([]byte, error) {
	value, found := jsondoc.Parse(in.content)
	if len(found) > 0 {
		printProblems(a.notes, in, found)
		return nil, errReported
	}
	return value.JSON(), nil
}

// decode fills message from YAML or JSON. An unknown field is an error.
func (a *app) decode(in input, message proto.Message) error {
	text, err := a.toJSON(in)
	if err != nil {
		return err
	}
	if err := protojson.Unmarshal(text, message); err != nil {
		// Drop the error's position: it refers to the converted JSON, which the user never saw.
		_, cause, found := strings.Cut(err.Error(), "): ")
		if !found {
			cause = err.Error()
		}
		return fmt.Errorf("%s: %s", in.name, cause)
	}
	return nil
}

// value reads a flag that holds any YAML or JSON. It returns nil for a flag that was not given.
func (a *app) value(flag, text string) (value *structpb.Value, err error) {
	if text != "" {
		value = new(structpb.Value)
		err = a.decode(input{flag, []byte(text)}, value)
	}
	return value, err
}
