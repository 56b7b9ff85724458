// Package console owns what the command line prints. Everything but Raw removes
// control characters, so a caller may hand it users' text as it is.
package console

import (
	"bytes"
	"encoding/json"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/assize/assize/internal/quote"
)

// Console is one output stream. It keeps its first error for Err, and writes nothing after it.
type Console struct {
	w        io.Writer
	terminal bool
	err      error
}

// New returns a Console that writes to w.
func New(w io.Writer) *Console {
	file, ok := w.(*os.File)
	return &Console{w: w, terminal: ok && term.IsTerminal(int(file.Fd()))}
}

// IsTerminal reports whether a person is reading, rather than a file or a pipe.
func (c *Console) IsTerminal() bool { return c.terminal }

// Err returns the first error met in encoding or writing.
func (c *Console) Err() error { return c.err }

func (c *Console) write(text string) {
	if c.err == nil {
		_, c.err = io.WriteString(c.w, text)
	}
}

// Linef prints exactly one line, whatever line breaks its arguments hold.
func (c *Console) Linef(format string, args ...any) {
	c.write(oneLine(quote.Sprintf(format, args...)) + "\n")
}

// Blank prints an empty line.
func (c *Console) Blank() { c.write("\n") }

// Heading starts a section.
func (c *Console) Heading(text string) {
	c.write("\n" + c.bold(oneLine(text)) + "\n")
}

// Block prints multi-line text, indented so that no line can be mistaken for a heading.
func (c *Console) Block(text string) {
	for line := range strings.Lines(clean(text)) {
		c.write(strings.TrimRight("  "+line, " \t\n") + "\n")
	}
}

// Section prints a heading and a block, or nothing if the text is empty.
func (c *Console) Section(heading, text string) {
	if text != "" {
		c.Heading(heading)
		c.Block(text)
	}
}

// Raw writes text byte for byte to a file or pipe. On a terminal it removes control characters.
func (c *Console) Raw(text string) {
	if c.terminal {
		text = clean(text)
	}
	c.write(text)
}

// JSON prints value on one line.
func (c *Console) JSON(value any) {
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	c.fail(encoder.Encode(value))
	c.write(escapeControls(buffer.String()))
}

// Message prints an API message as JSON: indented on a terminal, and otherwise on one line.
func (c *Console) Message(message proto.Message) {
	encoded, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(message)
	c.fail(err)
	var buffer bytes.Buffer
	if c.terminal {
		c.fail(json.Indent(&buffer, encoded, "", "  "))
	} else {
		c.fail(json.Compact(&buffer, encoded))
	}
	c.write(escapeControls(buffer.String()) + "\n")
}

func (c *Console) fail(err error) {
	if c.err == nil {
		c.err = err
	}
}

func (c *Console) bold(text string) string {
	if !c.terminal || os.Getenv("NO_COLOR") != "" || os.Getenv("TERM") == "dumb" {
		return text
	}
	return "\x1b[1m" + text + "\x1b[0m"
}
