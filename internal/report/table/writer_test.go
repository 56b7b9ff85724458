package table

import (
	"errors"
	"strings"
	"testing"
	"time"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/xuri/excelize/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

func written(t *testing.T, format string, cell Cell) string {
	t.Helper()
	var out strings.Builder
	w, err := NewWriter(&out, format)
	if err != nil {
		t.Fatal(err)
	}
	defer w.Close()
	if err := errors.Join(w.Begin([]string{"c"}), w.Row([]Cell{cell}), w.Flush()); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func recorded(jsonText string) Cell {
	value, _ := jsondoc.ParseJSON([]byte(jsonText))
	return cellOf(value)
}

func TestAWorkbookHasRealTypesAndNoFormulas(t *testing.T) {
	noon := time.Date(2030, 1, 31, 12, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		cell Cell
		kind excelize.CellType
		want string
	}{
		{text("=1+1"), excelize.CellTypeInlineString, "=1+1"}, {text("007"), excelize.CellTypeInlineString, "007"},
		{text("true"), excelize.CellTypeInlineString, "true"}, {text(" <b>&\n_x0041_é "), excelize.CellTypeInlineString, " <b>&\n_x0041_é "},
		{recorded(`[1]`), excelize.CellTypeInlineString, "[1]"}, {recorded(`false`), excelize.CellTypeBool, "FALSE"},
		{recorded(`-2.5`), excelize.CellTypeUnset, "-2.5"}, {instant(timestamppb.New(noon)), excelize.CellTypeUnset, "2030-01-31 12:00:00"},
	} {
		book, err := excelize.OpenReader(strings.NewReader(written(t, "xlsx", c.cell)))
		if err != nil {
			t.Fatal(err)
		}
		got, _ := book.GetCellValue(sheetName, "A2")
		kind, _ := book.GetCellType(sheetName, "A2")
		if formula, _ := book.GetCellFormula(sheetName, "A2"); got != c.want || kind != c.kind || formula != "" {
			t.Errorf("%q is %q, of type %d and with the formula %q", c.want, got, kind, formula)
		}
	}
}

func TestTextStaysTextAndNumbersStayNumbers(t *testing.T) {
	for value, want := range map[string]string{
		`"=1+1"`: "'=1+1", `"+1"`: "'+1", `"-3"`: "'-3", `"@A1"`: "'@A1", `"\t=1"`: "'\t=1", `"\r=1"`: "\"'\r=1\"",
		`-3`: "-3", `-0.5`: "-0.5", `true`: "true", `""`: "", `"Zoë <a=b>"`: "Zoë <a=b>", `"a,\"b\"\nc"`: "\"a,\"\"b\"\"\nc\"", `[-1]`: "[-1]",
	} {
		if got := written(t, "csv", recorded(value)); got != "\uFEFFc\n"+want+"\n" {
			t.Errorf("%s in CSV is %q, want %q", value, got, want)
		}
		if got := written(t, "jsonl", recorded(value)); got != `{"c":`+value+"}\n" {
			t.Errorf("%s in JSON Lines is %q", value, got)
		}
	}
}

func TestOnlySpreadsheetsCutWhatACellCannotHold(t *testing.T) {
	if full := strings.Repeat("é", maxCellUnits); fitCell(full) != full {
		t.Error("a text that fits was cut")
	}
	long := strings.Repeat("𝛼", maxCellUnits/2+1)
	cut := fitCell(long)
	if units := len(utf16.Encode([]rune(cut))); units > maxCellUnits || units < maxCellUnits-1 || !utf8.ValidString(cut) || !strings.HasSuffix(cut, cutNote) {
		t.Errorf("cut to %d units, ending %q", units, cut[len(cut)-60:])
	}
	if !strings.Contains(written(t, "jsonl", text(long)), long) {
		t.Error("JSON Lines lost text")
	}
}
