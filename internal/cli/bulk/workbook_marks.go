package bulk

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"

	"github.com/xuri/excelize/v2"
)

// cellMarks are what a sheet says of a cell beside its value. Excelize streams only values. Asked for
// these, it builds the whole grid, and a few blank cells far to the right then take gigabytes.
type cellMarks struct {
	line, column int // from 1
	kind         string
	style        int
	// formula is nil if there is none, and empty if the cell shares another's.
	formula *string
}

// scanMarks calls each for every cell of a sheet, and returns the merged ranges, such as "A1:A3".
// It fails on XML that is not well formed, where excelize's stream would only stop early.
func scanMarks(book *excelize.File, sheet string, each func(cellMarks) error) (merged []string, err error) {
	decoder, err := sheetXML(book, sheet)
	if err != nil {
		return nil, err
	}
	var cell cellMarks
	for inData := false; err == nil; {
		var token xml.Token
		token, err = decoder.Token()
		if end, ok := token.(xml.EndElement); ok && inData {
			if inData = end.Name.Local != "sheetData"; end.Name.Local == "c" {
				err = each(cell)
			}
		}
		start, ok := token.(xml.StartElement)
		switch name := start.Name.Local; {
		case !ok:
		case name == "sheetData":
			inData = true
		case name == "mergeCell":
			merged = append(merged, attribute(start, "ref"))
		case !inData:
		case name == "row":
			cell = cellMarks{line: cmp.Or(numberAttribute(start, "r"), cell.line+1)}
		case name == "c":
			cell = cellMarks{line: cell.line, column: cell.column + 1, kind: attribute(start, "t"), style: numberAttribute(start, "s")}
			if at := attribute(start, "r"); at != "" {
				cell.column, _, err = excelize.CellNameToCoordinates(at)
			}
		case name == "f":
			cell.formula = new(string)
			err = decoder.DecodeElement(cell.formula, &start)
		}
	}
	if errors.Is(err, io.EOF) {
		return merged, nil
	}
	return nil, err
}

func attribute(element xml.StartElement, name string) string {
	for _, attr := range element.Attr {
		if attr.Name.Local == name {
			return attr.Value
		}
	}
	return ""
}

// numberAttribute returns 0 for an attribute that is missing or no number.
func numberAttribute(element xml.StartElement, name string) int {
	number, _ := strconv.Atoi(attribute(element, name))
	return number
}

// sheetXML opens the part of the archive that the workbook's relationships name for a sheet.
func sheetXML(book *excelize.File, sheet string) (*xml.Decoder, error) {
	open := func(name string) *xml.Decoder {
		stored, _ := book.Pkg.Load(name)
		content, _ := stored.([]byte)
		decoder := xml.NewDecoder(bytes.NewReader(content))
		decoder.CharsetReader = book.CharsetReader
		return decoder
	}
	var parts struct {
		Relationship []struct {
			ID     string `xml:"Id,attr"`
			Target string `xml:",attr"`
		}
	}
	if err := open("xl/_rels/workbook.xml.rels").Decode(&parts); err != nil {
		return nil, fmt.Errorf("its list of parts cannot be read: %w", err)
	}
	for _, listed := range book.WorkBook.Sheets.Sheet {
		for _, part := range parts.Relationship {
			name, absolute := strings.CutPrefix(strings.ReplaceAll(part.Target, `\`, "/"), "/")
			if !absolute {
				name = path.Join("xl", name)
			}
			if _, stored := book.Pkg.Load(name); stored && listed.Name == sheet && listed.ID == part.ID {
				return open(name), nil
			}
		}
	}
	return nil, fmt.Errorf("it has no part for the sheet %q", sheet)
}
