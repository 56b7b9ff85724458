package bulk

import (
	"archive/zip"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"

	"github.com/assize/assize/internal/quote"
)

// maxCells bounds a sheet. The blank cells to the left of a filled one count, because they take memory too.
const maxCells = 5_000_000

var (
	zipStart = []byte("PK\x03\x04")
	// compoundStart begins an .xls file, and an xlsx file that has a password.
	compoundStart = []byte("\xd0\xcf\x11\xe0")
)

func (f File) isWorkbook() bool {
	return bytes.HasPrefix(f.Content, zipStart) || bytes.HasPrefix(f.Content, compoundStart)
}

// readWorkbook reads one sheet of an xlsx file. A row's number is its line.
func (f File) readWorkbook(weigh weigher, found *Findings) *table {
	rows, err := f.workbookRows(weigh, found)
	if err != nil {
		found.Problemf(0, "%v", err)
		return nil
	}
	head := findHeader(rows, weigh)
	if head.width > 0 { // a cell to the right of the header is in a column with a blank heading
		top := &rows[head.index]
		widest := slices.MaxFunc(rows, func(a, b row) int { return cmp.Compare(len(a.cells), len(b.cells)) })
		top.cells = append(top.cells, make([]string, len(widest.cells)-len(top.cells))...)
	}
	return newTable(rows, head, found)
}

func (f File) workbookRows(weigh weigher, found *Findings) ([]row, error) {
	if err := checkArchive(f.Content); err != nil {
		return nil, err
	}
	// With both limits equal, no part is unpacked to a temporary file.
	book, err := excelize.OpenReader(bytes.NewReader(f.Content), excelize.Options{UnzipSizeLimit: MaxFileBytes, UnzipXMLSizeLimit: MaxFileBytes})
	if err != nil {
		return nil, damaged(err)
	}
	defer book.Close()
	name, err := chooseSheet(book, f.Sheet, weigh, found)
	if err != nil {
		return nil, err
	}
	rows, hidden, err := storedRows(book, name, math.MaxInt)
	if err != nil {
		return nil, err
	}
	found.WarnOfLines(hidden, "this row is hidden or filtered out, and is read like any other")
	if err := asTyped(book, name, rows); err != nil {
		return nil, damaged(err)
	}
	return slices.DeleteFunc(rows, row.blank), nil
}

func damaged(err error) error {
	return fmt.Errorf("this workbook is damaged; open it in a spreadsheet and save it again (%w)", err)
}

// checkArchive refuses what is not an xlsx file, or is too large, from its list of parts alone.
// Package zip refuses a part that is larger than that list says.
func checkArchive(content []byte) error {
	if bytes.HasPrefix(content, compoundStart) {
		return errors.New("this is an old Office file, such as .xls, or it has a password; save it as xlsx or CSV, without a password")
	}
	archive, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return damaged(err)
	}
	var size uint64
	isWorkbook := false
	for _, part := range archive.File {
		if size += min(part.UncompressedSize64, MaxFileBytes+1); size > MaxFileBytes {
			return fmt.Errorf("this unpacks to more than the limit of %d MiB; split it, or save the one sheet as CSV", MaxFileBytes>>20)
		}
		name := strings.ToLower(part.Name)
		isWorkbook = isWorkbook || strings.HasPrefix(name, "xl") && strings.Contains(name, "workbook") && strings.HasSuffix(name, ".xml")
	}
	if !isWorkbook {
		return errors.New("this is not xlsx, but another kind of archive, such as .ods, .numbers, .xlsb or .zip; save it as xlsx or CSV, or unpack it")
	}
	return nil
}

// chooseSheet returns the sheet that was asked for or else the only visible one that has a known heading.
func chooseSheet(book *excelize.File, asked string, weigh weigher, found *Findings) (string, error) {
	all := book.GetSheetList()
	if asked != "" {
		if i := slices.IndexFunc(all, func(name string) bool { return fold(name) == fold(asked) }); i >= 0 {
			return all[i], nil
		}
		return "", quote.Errorf("--sheet: there is no sheet %.80q; the sheets are %s", asked, QuoteAll(all))
	}
	var filled, visible, headed []string
	for _, name := range all {
		rows, _, err := storedRows(book, name, maxRowsAboveHeader+1)
		if err != nil {
			return "", err
		}
		if len(rows) == 0 {
			continue
		}
		filled = append(filled, name)
		if shown, _ := book.GetSheetVisible(name); shown { // its only error is for a name that storedRows refuses too
			if visible = append(visible, name); findHeader(rows, weigh).weight > 0 {
				headed = append(headed, name)
			}
		}
	}
	if len(headed) == 0 {
		headed = visible
	}
	switch {
	case len(filled) == 0:
		return "", errors.New("every sheet is empty")
	case len(headed) != 1:
		return "", fmt.Errorf("say which sheet to read with --sheet: %s", QuoteAll(filled))
	case len(filled) > 1:
		others := slices.DeleteFunc(filled, func(name string) bool { return name == headed[0] })
		found.Warningf(0, "read the sheet %q, and passed over %s; --sheet chooses another", headed[0], QuoteAll(others))
	}
	return headed[0], nil
}

// storedRows returns up to limit rows as the file stores them, and the numbers of those that are hidden.
func storedRows(book *excelize.File, sheet string, limit int) (rows []row, hidden []int, err error) {
	stream, err := book.Rows(sheet)
	if err != nil {
		return nil, nil, damaged(err)
	}
	defer stream.Close()
	for line, total := 1, 0; len(rows) < limit && stream.Next(); line++ {
		isHidden := stream.GetRowOpts().Hidden
		cells, err := stream.Columns(excelize.Options{RawCellValue: true})
		if err != nil {
			return nil, nil, damaged(err)
		}
		if total += len(cells); total > maxCells {
			return nil, nil, quote.Errorf("the sheet %q has more than the limit of %d cells; split it, or delete the columns that you do not need", sheet, maxCells)
		}
		if len(cells) == 0 {
			continue
		}
		if rows = append(rows, row{line: line, cells: cells}); isHidden {
			hidden = append(hidden, line)
		}
	}
	if err := stream.Error(); err != nil {
		return nil, nil, damaged(err)
	}
	return rows, hidden, nil
}
