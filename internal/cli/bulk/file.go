package bulk

import (
	"bytes"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxFileBytes bounds a file, and also a workbook once it is unpacked.
const MaxFileBytes = 128 << 20

// A File is the input of an import. Its content decides its format, whatever its name.
type File struct {
	Path    string
	Content []byte
	// Encoding is that of a text without a byte order mark. If it is nil, the text must be UTF-8.
	Encoding encoding.Encoding
	// Sheet names one sheet of a workbook.
	Sheet string
}

// otherFormats are the formats that cannot be imported. Each is recognized by its first bytes.
var otherFormats = []struct {
	start  *regexp.Regexp
	advice string
}{
	{regexp.MustCompile(`^%PDF-`), "a PDF file; to import documents, name their folder"},
	{regexp.MustCompile(`^\{\\rtf`), "rich text; save it as plain text"},
	{regexp.MustCompile(`^\x1f`), "compressed; unpack it first"},
	{regexp.MustCompile(`^PAR1`), "a Parquet file; save it as CSV or JSON Lines"},
	{regexp.MustCompile(`(?i)^\W*<(\?xml|!doctype|html|table|xml)\b`), "XML or a web page; save it as xlsx or CSV, or export references as RIS"},
	{regexp.MustCompile(`^\W*(%.*\s+)*@[A-Za-z]+\{`), "BibTeX; export the references as RIS or CSV"},
	{regexp.MustCompile(`^\W*%0 `), "EndNote's tagged format; export the references as RIS or CSV"},
	{regexp.MustCompile(`^\W*FN .*\s+VR `), "Web of Science's plain text; export the references as RIS or tab-delimited"},
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// text returns the file's text with \n for every line end, or adds a problem and returns false.
func (f File) text(found *Findings) (string, bool) {
	for _, format := range otherFormats {
		if format.start.Match(f.Content[:min(len(f.Content), 1024)]) {
			found.Problemf(0, "this is %s", format.advice)
			return "", false
		}
	}
	if f.Sheet != "" {
		found.Problemf(0, "this is not a workbook; leave out --sheet")
		return "", false
	}
	var decoder transform.Transformer = transform.Nop
	if f.Encoding != nil {
		decoder = f.Encoding.NewDecoder()
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(decoder), f.Content)
	text := lineEnds.Replace(string(decoded))
	fault := strings.IndexByte(text, 0)
	// A decoder writes U+FFFD for what it cannot read.
	if fault < 0 && (!utf8.ValidString(text) || f.Encoding != nil && !bytes.Equal(decoded, f.Content)) {
		fault = strings.IndexRune(text, utf8.RuneError)
	}
	line := 1 + strings.Count(text[:max(fault, 0)], "\n")
	switch {
	case f.Encoding != nil && utf8.Valid(f.Content) && utf8.RuneCount(f.Content) < len(f.Content) && !bytes.HasSuffix(f.Content, decoded):
		found.Problemf(0, "this is valid UTF-8, and another encoding would garble it; leave out --encoding")
	case err == nil && fault < 0:
		return text, true
	case strings.Contains(text, "\x00"):
		found.Problemf(line, "this has a NUL byte, which no text has; remove it or, if the file is UTF-16 without a byte order mark, pass --encoding utf-16le")
	case f.Encoding != nil:
		found.Problemf(line, "this is not in the encoding that --encoding names")
	default:
		found.Problemf(line, "this is not UTF-8; save it as UTF-8, or name its encoding, as in --encoding windows-1252, macintosh or shift_jis")
	}
	return "", false
}

// readSheet reads a workbook or separated text. It returns nil if it added a problem that ends the reading.
func (f File) readSheet(weigh weigher, found *Findings) *table {
	if f.isWorkbook() {
		return f.readWorkbook(weigh, found)
	}
	text, ok := f.text(found)
	if !ok {
		return nil
	}
	return readSeparated(text, f.Path, weigh, found)
}
