package table

import (
	"errors"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"
)

func written(t *testing.T, format string, cell Cell) string {
	t.Helper()
	var out strings.Builder
	w, err := NewWriter(&out, format)
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(w.Begin([]string{"c"}), w.Row([]Cell{cell}), w.Flush()); err != nil {
		t.Fatal(err)
	}
	return out.String()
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

func TestOnlyCSVCutsWhatACellCannotHold(t *testing.T) {
	if full := strings.Repeat("é", maxCellUnits); text(full).spreadsheet() != full {
		t.Error("a text that fits was cut")
	}
	long := strings.Repeat("𝛼", maxCellUnits/2+1)
	cut := text(long).spreadsheet()
	if units := len(utf16.Encode([]rune(cut))); units > maxCellUnits || units < maxCellUnits-1 || !utf8.ValidString(cut) || !strings.HasSuffix(cut, cutNote) {
		t.Errorf("cut to %d units, ending %q", units, cut[len(cut)-60:])
	}
	if !strings.Contains(written(t, "jsonl", text(long)), long) {
		t.Error("JSON Lines lost text")
	}
}
