package bulk

import (
	"cmp"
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
	book     *excelize.File
	sheet    string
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
func asTyped(book *excelize.File, sheet string, rows []row) ([]row, error) {
	properties, err := book.GetWorkbookProps()
	if err != nil {
		return nil, err
	}
	calculation, err := book.GetCalcProps()
	if err != nil {
		return nil, err
	}
	merged, err := book.GetMergeCells(sheet, true)
	if err != nil {
		return nil, err
	}
	if len(merged) > 0 { // or else each look at a cell would search them all
		if err := book.UnmergeCell(sheet, "A1", "XFD1048576"); err != nil {
			return nil, err
		}
	}
	reader := cellReader{book, sheet, isSet(properties.Date1904), isSet(calculation.FullCalcOnLoad), map[int]numberFormat{}}
	for i := range rows {
		if err := reader.readRow(&rows[i]); err != nil {
			return nil, err
		}
	}
	for _, area := range merged {
		if err := repeatDown(rows, area); err != nil {
			return nil, err
		}
	}
	return rows, nil
}

func isSet(option *bool) bool { return option != nil && *option }

func repeatDown(rows []row, area excelize.MergeCell) error {
	left, top, err := excelize.CellNameToCoordinates(area.GetStartAxis())
	_, bottom, endErr := excelize.CellNameToCoordinates(area.GetEndAxis())
	first, filled := slices.BinarySearchFunc(rows, top, func(r row, line int) int { return cmp.Compare(r.line, line) })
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

func (c cellReader) readRow(r *row) error {
	for i, stored := range r.cells {
		name, err := excelize.CoordinatesToCellName(i+1, r.line)
		if err != nil {
			return err
		}
		text, fault, err := c.read(name, stored)
		if err != nil {
			return err
		}
		if r.cells[i] = lineEnds.Replace(text); fault != "" {
			if r.faults == nil {
				r.faults = map[int]string{}
			}
			r.faults[i] = fault
		}
	}
	return nil
}

// read returns a cell's text, and its fault if it has one.
func (c cellReader) read(name, stored string) (text, fault string, err error) {
	// A program that cannot calculate stores nothing for a formula, or 0. So does a formula that can give "".
	if stored == "" || stored == "0" && c.uncalculated {
		formula, err := c.book.GetCellFormula(c.sheet, name)
		if err != nil || formula != "" && (stored != "" || !strings.Contains(formula, `""`)) {
			return "", "holds a formula with no saved result; open the file in a spreadsheet and save it, or paste the values", err
		}
	}
	switch kind, err := c.book.GetCellType(c.sheet, name); {
	case err != nil || stored == "":
		return "", "", err
	case kind == excelize.CellTypeBool:
		return strings.ToUpper(strconv.FormatBool(stored == "1")), "", nil
	case kind == excelize.CellTypeError:
		return stored, fmt.Sprintf("holds the error %.20s; correct the cell", stored), nil
	case kind == excelize.CellTypeNumber, kind == excelize.CellTypeUnset:
		return c.readNumber(name, stored)
	}
	return stored, "", nil
}

// readNumber returns a date in ISO 8601. It returns another number as the sheet shows it, or in full if
// the sheet rounds it or shows an exponent.
func (c cellReader) readNumber(name, stored string) (text, fault string, err error) {
	format, err := c.formatOf(name)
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
	shown, err := c.book.GetCellValue(c.sheet, name)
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

func (c cellReader) formatOf(name string) (numberFormat, error) {
	id, err := c.book.GetCellStyle(c.sheet, name)
	if format, known := c.formats[id]; known || err != nil || id == 0 {
		return format, err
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
