package bulk

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"
)

// excelDigits is how many significant digits a spreadsheet keeps of a number.
const excelDigits = 15

// A cellReader turns what a sheet stores into what its author typed.
type cellReader struct {
	book *excelize.File
	// scratch is a sheet that was added to have excelize format one number at a time.
	scratch  string
	from1904 bool
	// uncalculated is set if the file asks to be calculated when it is opened.
	uncalculated bool
	formats      map[int]numberFormat // by style
}

type numberFormat int

const (
	generalFormat numberFormat = iota
	dateFormat
	clockFormat // a time of day, or a duration
	otherFormat
)

// asTyped rewrites the numbers, dates and truth values of stored rows, notes their faults, and repeats
// a merged cell in each row that it covers.
func asTyped(book *excelize.File, sheet string, rows []row) error {
	properties, err := book.GetWorkbookProps()
	if err != nil {
		return err
	}
	calculation, err := book.GetCalcProps()
	if err != nil {
		return err
	}
	reader := cellReader{book, rand.Text(), isSet(properties.Date1904), isSet(calculation.FullCalcOnLoad), map[int]numberFormat{}}
	if _, err := book.NewSheet(reader.scratch); err != nil {
		return err
	}
	merged, err := scanMarks(book, sheet, func(cell cellMarks) error {
		if i, ok := indexOfLine(rows, cell.line); ok && cell.column <= len(rows[i].cells) {
			return reader.rewrite(&rows[i], cell)
		}
		return nil
	})
	for _, area := range merged {
		err = cmp.Or(err, repeatDown(rows, area))
	}
	return err
}

func isSet(option *bool) bool { return option != nil && *option }

func indexOfLine(rows []row, line int) (int, bool) {
	return slices.BinarySearchFunc(rows, line, func(r row, line int) int { return cmp.Compare(r.line, line) })
}

func repeatDown(rows []row, area string) error {
	from, to, _ := strings.Cut(area, ":")
	left, top, err := excelize.CellNameToCoordinates(from)
	_, bottom, endErr := excelize.CellNameToCoordinates(cmp.Or(to, from))
	first, filled := indexOfLine(rows, top)
	if err = cmp.Or(err, endErr); err != nil || !filled || rows[first].cell(left-1) == "" {
		return err
	}
	for i := first + 1; i < len(rows) && rows[i].line <= bottom; i++ {
		r := &rows[i]
		r.cells = append(r.cells, make([]string, max(left-len(r.cells), 0))...)
		r.cells[left-1], r.mergedUp = rows[first].cells[left-1], true
	}
	return nil
}

func (c cellReader) rewrite(r *row, cell cellMarks) error {
	i := cell.column - 1
	text, fault, err := c.read(cell, r.cells[i])
	if r.cells[i] = text; strings.Contains(text, "\r") {
		r.cells[i] = lineEnds.Replace(text)
	}
	if fault != "" {
		if r.faults == nil {
			r.faults = map[int]string{}
		}
		r.faults[i] = fault
	}
	return err
}

// read returns a cell's text, and its fault if it has one.
func (c cellReader) read(cell cellMarks, stored string) (text, fault string, err error) {
	switch {
	case c.lacksResult(cell, stored):
		return "", "holds a formula with no saved result; open the file in a spreadsheet and save it, or paste the values", nil
	case stored == "":
	case cell.kind == "b":
		return strings.ToUpper(strconv.FormatBool(stored == "1")), "", nil
	case cell.kind == "e":
		return stored, fmt.Sprintf("holds the error %.20s; correct the cell", stored), nil
	case cell.kind == "n", cell.kind == "":
		return c.readNumber(cell.style, stored)
	}
	return stored, "", nil
}

// lacksResult reports whether a formula was written by a program that cannot calculate, and stores nothing or 0.
// A formula that gives "" stores nothing too.
func (c cellReader) lacksResult(cell cellMarks, stored string) bool {
	if cell.formula == nil {
		return false
	}
	mayGiveNothing := cell.kind == "str" && (*cell.formula == "" || strings.Contains(*cell.formula, `""`))
	return stored == "" && !mayGiveNothing || stored == "0" && c.uncalculated
}

// readNumber returns a date in ISO 8601. It returns another number as the sheet shows it, or in full if
// the sheet rounds it or shows an exponent.
func (c cellReader) readNumber(style int, stored string) (text, fault string, err error) {
	format, err := c.formatOf(style)
	number, notNumber := strconv.ParseFloat(stored, 64)
	if err != nil || notNumber != nil {
		return stored, "", err
	}
	if math.Abs(number) >= math.Pow10(excelDigits) {
		if len(significant(stored)) > excelDigits && !strings.ContainsAny(stored, ".eE") {
			return stored, "", nil // a program wrote every digit
		}
		return inFull(number), "holds a number of over 15 digits, of which a spreadsheet keeps only 15; format the column as text, and enter it again", nil
	}
	if format == generalFormat {
		return inFull(number), "", nil
	}
	if format == dateFormat && number >= 1 {
		date, err := excelize.ExcelDateToTime(number, c.from1904)
		return strings.TrimSuffix(date.Round(time.Second).Format(time.DateTime), " 00:00:00"), "", err
	}
	if err := cmp.Or(c.book.SetCellDefault(c.scratch, "A1", stored), c.book.SetCellStyle(c.scratch, "A1", "A1", style)); err != nil {
		return "", "", err
	}
	shown, err := c.book.GetCellValue(c.scratch, "A1")
	switch shown = strings.TrimSpace(shown); {
	case format != otherFormat, shown != "" && significant(shown) == significant(inFull(number)) && !exponent.MatchString(shown):
		return shown, "", err
	case strings.HasSuffix(shown, "%"):
		return inFull(number*100) + "%", "", err
	}
	return inFull(number), "", err
}

// inFull writes a number without an exponent, and without the noise of binary fractions.
func inFull(number float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(number, 'g', excelDigits, 64), 64) // it reads what it wrote
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

var (
	exponent  = regexp.MustCompile(`\d[Ee][+-]\d`)
	notDigits = regexp.MustCompile(`\D`)
	// formatLiterals matches the parts of a number format that are not placeholders.
	formatLiterals = regexp.MustCompile(`"[^"]*"|[\\_*].|\[[^\]]*\]|general`)
)

func significant(number string) string {
	return strings.Trim(notDigits.ReplaceAllString(number, ""), "0")
}

func (c cellReader) formatOf(id int) (numberFormat, error) {
	if format, known := c.formats[id]; known || id == 0 {
		return format, nil
	}
	style, err := c.book.GetStyle(id)
	if err != nil {
		return generalFormat, err
	}
	c.formats[id] = classify(style)
	return c.formats[id], nil
}

// classify reads a style's format code or else the number of its built-in format, as ECMA-376 lists them.
func classify(style *excelize.Style) numberFormat {
	if style.CustomNumFmt != nil {
		switch code := formatLiterals.ReplaceAllString(strings.ToLower(*style.CustomNumFmt), ""); {
		case strings.ContainsAny(code, "yd"):
			return dateFormat
		case strings.ContainsAny(code, "hms"):
			return clockFormat
		}
		return otherFormat
	}
	switch id := style.NumFmt; {
	case id == 0:
		return generalFormat
	case id >= 18 && id <= 21, id == 32, id == 33, id >= 45 && id <= 47:
		return clockFormat
	case id >= 14 && id <= 22, id >= 27 && id <= 36, id >= 50 && id <= 58:
		return dateFormat
	}
	return otherFormat
}
