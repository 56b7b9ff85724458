package table

import (
	"archive/zip"
	"compress/flate"
	"errors"
	"io"
	"strconv"

	"github.com/xuri/excelize/v2"

	"github.com/assize/assize/internal/aggregate/refusal"
)

const sheetName = "Sheet1"

// A workbook writes a table as the one sheet of an xlsx file. The library keeps a large sheet in a
// temporary file, and nothing is sent before Flush.
type workbook struct {
	out       buffer
	file      *excelize.File
	sheet     *excelize.StreamWriter
	timeStyle int
	rows      int
}

func newWorkbook(out buffer) (w *workbook, err error) {
	w = &workbook{out: out, file: excelize.NewFile()}
	if w.timeStyle, err = w.file.NewStyle(&excelize.Style{CustomNumFmt: new("yyyy-mm-dd hh:mm:ss")}); err == nil {
		w.sheet, err = w.file.NewStreamWriter(sheetName)
	}
	return w, err
}

func (w *workbook) Begin(columns []string) error {
	if len(columns) > excelize.MaxColumns {
		return errTooLarge(excelize.MaxColumns, "columns")
	}
	const width = 20 // a narrower column would show a time as ####
	headings := &excelize.Panes{Freeze: true, YSplit: 1, TopLeftCell: "A2", ActivePane: "bottomLeft"}
	if err := errors.Join(w.sheet.SetColWidth(1, len(columns), width), w.sheet.SetPanes(headings)); err != nil {
		return err
	}
	return w.Row(Texts(columns...))
}

func (w *workbook) Row(cells []Cell) error {
	if w.rows++; w.rows > excelize.TotalRows {
		return errTooLarge(excelize.TotalRows, "rows")
	}
	values := make([]any, len(cells))
	for i, cell := range cells {
		switch {
		case cell.value == "":
		case cell.at != nil:
			values[i] = excelize.Cell{StyleID: w.timeStyle, Value: cell.at.AsTime()}
		case cell.isText || cell.value[0] == '{' || cell.value[0] == '[':
			values[i] = fitCell(cell.value)
		case cell.value == "true" || cell.value == "false":
			values[i] = cell.value == "true"
		default:
			values[i], _ = strconv.ParseFloat(cell.value, 64) // no other JSON is left
		}
	}
	return w.sheet.SetRow("A"+strconv.Itoa(w.rows), values)
}

func errTooLarge(limit int, of string) error {
	return refusal.InvalidRequest.New("a workbook holds at most %d %s; select fewer processes, or ask for csv or jsonl", limit, of)
}

func (w *workbook) Flush() error {
	if err := w.sheet.Flush(); err != nil {
		return err
	}
	// The library would gather the whole archive in the buffer that it offers.
	w.file.SetZipWriter(func(io.Writer) excelize.ZipWriter {
		archive := zip.NewWriter(w.out)
		archive.RegisterCompressor(zip.Deflate, func(to io.Writer) (io.WriteCloser, error) { return flate.NewWriter(to, flate.BestSpeed) })
		return archive
	})
	if _, err := w.file.WriteToBuffer(); err != nil {
		return err
	}
	return w.out.Flush()
}

func (w *workbook) Close() { _ = w.file.Close() } // it fails only to remove a temporary file
