package bulk

import (
	"archive/zip"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"
)

const firstSheet = "Sheet1"

// workbook returns an xlsx file with the rows in its first sheet, after an edit that may be nil.
func workbook(t *testing.T, edit func(*excelize.File) error, rows ...[]any) []byte {
	t.Helper()
	book := excelize.NewFile()
	var err error
	for i, cells := range rows {
		err = cmp.Or(err, book.SetSheetRow(firstSheet, fmt.Sprint("A", i+1), &cells))
	}
	if edit != nil {
		err = cmp.Or(err, edit(book))
	}
	saved, saveErr := book.WriteToBuffer()
	if err = cmp.Or(err, saveErr, book.Close()); err != nil {
		t.Fatal(err)
	}
	return saved.Bytes()
}

// repack returns an archive whose first sheet has one text replaced, and that has an extra part of zeros.
func repack(t *testing.T, content []byte, old, replacement string, zeros int) string {
	t.Helper()
	archive, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		t.Fatal(err)
	}
	var saved strings.Builder
	writer := zip.NewWriter(&saved)
	add := func(name string, content []byte) {
		part, err := writer.Create(name)
		if err == nil {
			_, err = part.Write(content)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	for _, part := range archive.File {
		reader, err := part.Open()
		if err != nil {
			t.Fatal(err)
		}
		text, err := io.ReadAll(reader)
		if err != nil {
			t.Fatal(err)
		}
		if strings.HasSuffix(part.Name, "sheet1.xml") {
			text = bytes.Replace(text, []byte(old), []byte(replacement), 1)
		}
		add(part.Name, text)
	}
	add("zeros", make([]byte, zeros))
	if err := writer.Close(); err != nil {
		t.Fatal(err)
	}
	return saved.String()
}

func TestWorkbookCells(t *testing.T) {
	t.Parallel()
	custom := func(code string) excelize.Style { return excelize.Style{CustomNumFmt: &code} }
	var readings []reading
	for _, c := range []struct {
		value         any
		style         excelize.Style
		want, problem string
	}{
		{value: "007", want: "007"},
		{value: "=1+1", want: "=1+1"},
		{value: "1.10", style: excelize.Style{NumFmt: 14}, want: "1.10"},
		{value: 7, style: custom("000"), want: "007"},
		{value: true, want: "TRUE"},
		{value: 0.30000000000000004, want: "0.3"},
		{value: 123456789012345, want: "123456789012345"},
		{value: 1700000000000000001, want: "1700000000000000001"},
		{value: 1.7e18, problem: "over 15 digits"},
		{value: 0.00000012, style: excelize.Style{NumFmt: 11}, want: "0.00000012"},
		{value: 3.14159, style: excelize.Style{NumFmt: 2}, want: "3.14159"},
		{value: 2.5, style: excelize.Style{NumFmt: 2}, want: "2.50"},
		{value: 0.125, style: excelize.Style{NumFmt: 9}, want: "12.5%"},
		{value: 3, style: custom(`0 "days"`), want: "3 days"},
		{value: 45355, style: excelize.Style{NumFmt: 14}, want: "2024-03-04"},
		{value: 45355.5, style: custom("dd/mm/yy"), want: "2024-03-04 12:00:00"},
		{value: 0.75, style: custom("hh:mm"), want: "18:00"},
	} {
		content := workbook(t, func(book *excelize.File) error {
			style, err := book.NewStyle(&c.style)
			return cmp.Or(err, book.SetCellStyle(firstSheet, "B2", "B2", style))
		}, []any{"title", "text"}, []any{"A", c.value})
		readings = append(readings, reading{name: fmt.Sprint(c.value), text: string(content), want: "|A|text:" + c.want, problem: c.problem})
	}
	checkReadings(t, readings)
}

func TestWorkbooks(t *testing.T) {
	t.Parallel()
	rows := [][]any{{"title", "text"}, {"A", 5}, {nil, "c"}}
	edited := func(edit func(*excelize.File) error) string { return string(workbook(t, edit, rows[:2]...)) }
	withSheet := func(heading string, visible bool) string {
		return edited(func(book *excelize.File) error {
			_, err := book.NewSheet("More")
			return cmp.Or(err, book.SetSheetCol("More", "A1", &[]string{heading, "B"}), book.SetSheetVisible("More", visible))
		})
	}
	merged := func(from, to string, rows ...[]any) string {
		return string(workbook(t, func(book *excelize.File) error { return book.MergeCell(firstSheet, from, to) }, rows...))
	}
	plain := []byte(edited(nil))
	withCell := func(xml string) string { return repack(t, plain, `<c r="B2"><v>5</v></c>`, xml, 0) }
	var other bytes.Buffer
	writer := zip.NewWriter(&other)
	if _, err := writer.Create("content.xml"); cmp.Or(err, writer.Close()) != nil {
		t.Fatal("cannot write an archive")
	}
	checkReadings(t, []reading{
		{name: "under the wrong name", text: string(plain), file: File{Path: "a.csv"}, want: "|A|text:5"},
		{name: "a sheet of notes", text: withSheet("Notes", true), want: "|A|text:5", warning: `passed over "More"`},
		{name: "a hidden sheet", text: withSheet("title", false), want: "|A|text:5", warning: `passed over "More"`},
		{name: "two sheets", text: withSheet("title", true), problem: `--sheet: "Sheet1", "More"`},
		{name: "a chosen sheet", text: withSheet("title", true), file: File{Sheet: "more"}, want: "|B"},
		{name: "a missing sheet", text: string(plain), file: File{Sheet: "More"}, problem: `no sheet "More"`},
		{name: "a hidden row", text: edited(func(book *excelize.File) error { return book.SetRowVisible(firstSheet, 2, false) }), want: "|A|text:5", warning: "{2 this row is hidden"},
		{name: "a note beside the table", text: edited(func(book *excelize.File) error { return book.SetCellStr(firstSheet, "D2", "x") }), choice: SubjectColumns{KeepAll: true}, want: "|A|text:5|column 4=x"},
		{name: "merged down", text: merged("A2", "A3", rows...), want: "|A|text:5\n|A|text:c", warning: "same title"},
		{name: "a merged header", text: merged("A1", "A2", []any{"title", "scores"}, []any{nil, "first"}, []any{"A", 1}), want: "|A", warning: "part of the header"},
		{name: "a formula", text: withCell(`<c r="B2"><f>2+4</f><v>6</v></c>`), want: "|A|text:6"},
		{name: "a formula that gives nothing", text: withCell(`<c r="B2" t="str"><f>""</f><v></v></c>`), want: "|A"},
		{name: "a formula without a value", text: withCell(`<c r="B2"><f>2+4</f><v></v></c>`), problem: `{2 "text" holds a formula`},
		{name: "a formula as a library writes it", text: edited(func(book *excelize.File) error {
			return cmp.Or(book.SetCellValue(firstSheet, "B2", nil), book.SetCellFormula(firstSheet, "B2", "2+4"))
		}), problem: `{2 "text" holds a formula`},
		{name: "a formula with a stand-in for its value", text: repack(t, []byte(edited(func(book *excelize.File) error {
			return book.SetCalcProps(&excelize.CalcPropsOptions{FullCalcOnLoad: new(true)})
		})), "<v>5</v>", "<f>2+4</f><v>0</v>", 0), problem: `{2 "text" holds a formula`},
		{name: "an error", text: withCell(`<c r="B2" t="e"><v>#NAME?</v></c>`), problem: "#NAME?"},
		{name: "an error that is only kept", text: withCell(`<c r="B2" t="e"><v>#N/A</v></c>`), choice: SubjectColumns{Keep: []string{"text"}}, want: "|A|text=#N/A", warning: "#N/A"},
		{name: "a broken sheet", text: withCell(`<c r="B2"><v>5</c>`), problem: "damaged"},
		{name: "cut short", text: string(plain[:len(plain)/2]), problem: "damaged"},
		{name: "too large", text: repack(t, plain, "", "", MaxFileBytes), problem: "limit of 128 MiB"},
		{name: "too many cells", text: withCell(strings.Repeat(`</row><row><c r="XFD2"><v>1</v></c>`, maxCells/excelize.MaxColumns+1)), problem: "cells; split it"},
		{name: "blank cells far to the right", text: withCell(strings.Repeat(`</row><row><c r="XFD2" s="0"/>`, 20000)), want: "|A"},
		{name: "xls", text: string(compoundStart) + "\xa1\xb1", problem: ".xls"},
		{name: "ods", text: other.String(), problem: ".ods"},
	})
}
