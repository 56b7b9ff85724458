package audit

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protojson"

	v1 "github.com/assize/assize/gen/assize/v1"
)

// maxRecordBytes bounds a record apart from its files, and each chunk of a file.
const maxRecordBytes = 256 << 20

// Parsed is a record that has been read but not yet verified.
type Parsed struct {
	Record *v1.Record
	// Files has the size of each file in the record, by the hash of its bytes.
	Files map[string]uint64
}

// recordReader walks a record's JSON, hashing its files as they pass.
type recordReader struct {
	*json.Decoder
	input *io.LimitedReader
	files map[string]uint64
}

// ReadRecord reads a record's JSON, in any layout and key order.
func ReadRecord(source io.Reader) (*Parsed, error) {
	input := &io.LimitedReader{R: source, N: maxRecordBytes}
	r := recordReader{json.NewDecoder(input), input, map[string]uint64{}}
	rest := map[string]json.RawMessage{}
	err := r.object(func(key string) error {
		if key == "materials" {
			return r.list(r.file)
		}
		var value json.RawMessage
		err := r.Decode(&value)
		rest[key] = value
		return err
	})
	if err == nil {
		if _, end := r.Token(); !errors.Is(end, io.EOF) {
			err = errors.New("something follows its end")
		}
	}
	switch {
	case input.N <= 0:
		return nil, fmt.Errorf("the record is over the limit of %d MiB, apart from its files", maxRecordBytes>>20)
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errors.New("the file is empty or cut short")
	case err != nil:
		return nil, fmt.Errorf("the file is not a sound record: %w", err)
	}
	if rest["answer_hash"] != nil || rest["answerHash"] != nil || rest["receipt"] != nil {
		return nil, errors.New("the file is a receipt, and not a record; check it against the public log with `engine monitor --receipt`")
	}
	var format string
	if json.Unmarshal(rest["format"], &format) != nil || (format != RecordFormat && format != unprovedFormat) {
		return nil, fmt.Errorf("the file's format is %.40q, and this program reads records of the formats %s and %s", format, unprovedFormat, RecordFormat)
	}
	text, err := json.Marshal(rest)
	parsed := &Parsed{new(v1.Record), r.files}
	if err == nil {
		err = protojson.Unmarshal(text, parsed.Record)
	}
	if err != nil {
		return nil, fmt.Errorf("the file is not a sound record: %.300w", err)
	}
	return parsed, nil
}

func (r recordReader) expect(delimiter json.Delim) error {
	token, err := r.Token()
	if err == nil && token != delimiter {
		err = fmt.Errorf("expected %v near byte %d", delimiter, r.InputOffset())
	}
	return err
}

func (r recordReader) each(opening, closing json.Delim, item func() error) error {
	err := r.expect(opening)
	for err == nil && r.More() {
		err = item()
	}
	if err != nil {
		return err
	}
	return r.expect(closing)
}

func (r recordReader) list(item func() error) error { return r.each('[', ']', item) }

// object reads a JSON object. It refuses a duplicate key, because another tool could show a
// different value from the one that was verified.
func (r recordReader) object(member func(key string) error) error {
	seen := map[string]bool{}
	return r.each('{', '}', func() error {
		token, err := r.Token()
		if err != nil {
			return err
		}
		key, _ := token.(string)
		if seen[key] {
			return fmt.Errorf("the key %.40q stands twice", key)
		}
		seen[key] = true
		return member(key)
	})
}

func (r recordReader) file() error {
	var claimed string
	var size uint64
	hash := sha256.New()
	err := r.object(func(key string) error {
		switch key {
		case "sha256":
			return r.Decode(&claimed)
		case "chunks":
			return r.list(func() error {
				var chunk []byte
				before := r.InputOffset()
				err := r.Decode(&chunk)
				if err == nil { // files do not count toward the limit
					r.input.N += r.InputOffset() - before
				}
				hash.Write(chunk)
				size += uint64(len(chunk))
				return err
			})
		}
		return fmt.Errorf("a material has the unknown key %.40q", key)
	})
	if err == nil && hex.EncodeToString(hash.Sum(nil)) != claimed {
		err = fmt.Errorf("the bytes of material %.64q do not have that hash", claimed)
	}
	r.files[claimed] = size
	return err
}
