package bulk

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"
)

// A reading is a file, and what must come of it.
type reading struct {
	name, text string
	file       File // without its content
	choice     SubjectColumns
	// want has a line for each subject: its id unless that is derived, its title, its fields and its metadata.
	want string
	// warning and problem are part of the only note of their kind. Empty means that there is none.
	warning, problem string
}

func checkReadings(t *testing.T, readings []reading) {
	t.Helper()
	for _, c := range readings {
		var found Findings
		c.file.Content = []byte(c.text)
		var lines []string
		for _, entry := range ReadSubjects(c.file, c.choice, &found).Entries {
			parts := []string{entry.Subject.Id, entry.Subject.Title}
			if entry.Derived {
				parts[0] = ""
			}
			for _, field := range entry.Subject.Fields {
				parts = append(parts, field.Name+":"+field.Text)
			}
			for _, name := range slices.Sorted(maps.Keys(entry.Subject.Metadata)) {
				parts = append(parts, name+"="+entry.Subject.Metadata[name])
			}
			lines = append(lines, strings.Join(parts, "|"))
		}
		if got := strings.Join(lines, "\n"); c.problem == "" && got != c.want {
			t.Errorf("%s gave\n%s\nwant\n%s", c.name, got, c.want)
		}
		if !isOnly(found.Problems, c.problem) || c.problem == "" && !isOnly(found.Warnings, c.warning) {
			t.Errorf("%s gave %+v, want the warning %q and the problem %q", c.name, found, c.warning, c.problem)
		}
	}
}

func isOnly(notes []Note, want string) bool {
	return len(notes) == 0 && want == "" || len(notes) == 1 && want != "" && strings.Contains(fmt.Sprint(notes[0]), want)
}

func TestSeparatedText(t *testing.T) {
	t.Parallel()
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("title\ttext\r\nZoë\ta, b\r\n")
	if err != nil {
		t.Fatal(err)
	}
	checkReadings(t, []reading{
		{name: "cells as typed", text: "id,title,text\n007,A,\" =1+1 *x*\r\n\r\n\"\"y\"\" \"\n", want: "007|A|text: =1+1 *x*\n\n\"y\" "},
		{name: "semicolons", text: "\ufeff\"Title\";Abstract\r\nA, B;C, D\r\n;\r\n", want: "|A, B|Abstract:C, D"},
		{name: "a separator at each line's end", text: "title;\nA;\n", want: "|A"},
		{name: "sep= and CR", text: "sep=|\rtitle|text\rA;B|C\r", want: "|A;B|text:C"},
		{name: "spaces after commas", text: "title, text\nA,  b\nB, \"c, d\"\n", want: "|A|text: b\n|B|text:c, d"},
		{name: "UTF-16", text: utf16, want: "|Zoë|text:a, b"},
		{name: "UTF-16 without a mark", text: utf16[2:], problem: "--encoding utf-16le"},
		{name: "no encoding", text: "title\nA\nZo\xeb\n", problem: "{3 this is not UTF-8"},
		{name: "a named encoding", text: "title\nZo\xeb\n", file: File{Encoding: charmap.Windows1252}, want: "|Zoë"},
		{name: "an encoding that is not needed", text: "title\nZoë\n", file: File{Encoding: charmap.Windows1252}, problem: "leave out --encoding"},
		{name: "a mark overrules the encoding", text: "\ufefftitle\nZoë\n", file: File{Encoding: charmap.Windows1252}, want: "|Zoë"},
		{name: "a wrong encoding", text: "title\nZo\xeb\n", file: File{Encoding: japanese.ShiftJIS}, problem: "{2 this is not in the encoding"},
		{name: "marks in cells without quotes", text: "id,title\n=\"007\",A 5\" disk\n", want: "007|A 5\" disk"},
		{name: "an unclosed quote", text: "title,text\nA,\"b\nC,\"d\"\n", problem: "{2 a quotation mark"},
		{name: "TSV that quotes nothing", text: "title\ttext\n\"Hi\" there\tb\n", want: "|\"Hi\" there|text:b"},
		{name: "TSV whose marks pair up across rows", text: "title\ttext\nA\t\"b\nC\t5\"\n", want: "|A|text:\"b\n|C|text:5\""},
		{name: "TSV that quotes", text: "title\ttext\nA\t\"b\nc\"\n", want: "|A|text:b\nc"},
		{name: "TSV of one column", text: "title\nA, B\n", file: File{Path: "a.TSV"}, want: "|A, B"},
		{name: "a long row", text: "title,text\nA,b, c\n", problem: `{2 "c" is under no heading`},
		{name: "a short row", text: "title,text\nA\nB,c\nD\n", want: "|A\n|B|text:c\n|D", warning: "{2 this row has more or fewer cells"},
		{name: "a title above", text: "My search,\n\ntitle,label\nA,x\n", want: "|A", warning: "{1 passed over"},
		{name: "two files in one", text: "title,label\nA,x\n\ufefftitle,label\nB,y\n", want: "|A\n|B", warning: "{3 passed over, because it repeats the header"},
		{name: "a known word in the data", text: "prompt,kind\nHi,text\nHo,code\n", problem: `the columns are "prompt", "kind"`},
		{name: "only a header", text: "title,text\n", problem: "no subject"},
		{name: "nothing", problem: "no subject"},
		{name: "BibTeX", text: "\n@article{a,\n title={A}\n}", problem: "BibTeX"},
		{name: "a web page saved as a sheet", text: "<html><table><tr><td>title", problem: "web page"},
	})
}

func TestColumns(t *testing.T) {
	t.Parallel()
	const outputs, twice = "question,answer,label\nWhy?,So.,pass\n", ",title,text,text\n0,A,b,c\n"
	long := strings.Repeat("é", maxTitleLength+1)
	checkReadings(t, []reading{
		{
			name: "a reference", text: "Key,Article Title,Author,Journal Title,Publication Date,DOI,Abstract Note,Included\nK1,A,Ruiz,Bones,4/3/2024,10.1000/a   LK - x,b,yes\n",
			want: "|A|Abstract Note:b|authors=Ruiz|doi=10.1000/a|journal=Bones|year=2024",
		},
		{name: "only one text is shown", text: "text,abstract,summary\na,b,c\n", want: "|b|abstract:b"},
		{name: "model outputs", text: outputs, choice: SubjectColumns{Show: []string{"answer", "Question"}, Keep: []string{"label"}}, want: "|So.|answer:So.|question:Why?|label=pass"},
		{name: "keep all", text: outputs, choice: SubjectColumns{Title: "question", KeepAll: true}, want: "|Why?|answer=So.|label=pass"},
		{name: "what is kept is not shown", text: "id,title,abstract,q\n1,A,b,c\n", choice: SubjectColumns{Show: []string{"q"}, Keep: []string{"id", "title", "abstract"}}, want: "|c|q:c|abstract=b|id=1|title=A"},
		{name: "a missing column", text: outputs, choice: SubjectColumns{Show: []string{"question", "anser"}}, problem: `--show: there is no column "anser"`},
		{name: "a repeated heading", text: twice, problem: `"text (column 3)", "text (column 4)" with --show`},
		{name: "one of two chosen", text: twice, choice: SubjectColumns{ID: "column 1", Show: []string{"text (column 4)"}}, want: "0|A|text (column 4):c"},
		{name: "a long title", text: "title\n" + long, want: "|" + long[:2*(maxTitleLength-1)] + "…|title:" + long},
		{name: "no title in one row", text: "title,text\n,b\n", want: "|b|text:b", warning: "no title"},
		{name: "nothing to show", text: "title,label\n,b\n", problem: "{2 this has no title"},
		{name: "a rounded id", text: "id,title\n1.7E+18,A\n", problem: "rounded"},
	})
}

func TestRepeats(t *testing.T) {
	t.Parallel()
	checkReadings(t, []reading{
		{name: "the same id", text: "id,title\n1,A\n1,A\n", want: "1|A"},
		{name: "the same id for another", text: "id,title\n1,A\n1,B\n", want: "1|A", warning: "{3 passed over, because line 2 has the same id"},
		{name: "the same DOI", text: "title,doi\nA,10.1000/X\na.,https://doi.org/10.1000%2Fx\n", want: "|A|doi=10.1000/X"},
		{name: "the same DOI for another", text: "title,doi\nA,10.1000/x\nB,10.1000/x\n", want: "|A|doi=10.1000/x", warning: "same DOI"},
		{name: "what is no DOI", text: "title,doi\nA,n/a\nB,n/a\n", want: "|A|doi=n/a\n|B|doi=n/a"},
		{name: "questions on one paper", text: "text,doi\na,10.1000/x\nb,10.1000/x\n", want: "|a|text:a|doi=10.1000/x\n|b|text:b|doi=10.1000/x"},
		{name: "the same content", text: "title,text\nA,é\nA,e\u0301 \n", want: "|A|text:é"},
		{name: "the same content with another label", text: "text,label\na,1\na,2\n", choice: SubjectColumns{KeepAll: true}, want: "|a|text:a|label=1", warning: `differs in "label"`},
		{name: "the same title", text: "title,text\nA,b\nA,c\n", want: "|A|text:b\n|A|text:c", warning: "{3 line 2 has the same title"},
		{name: "the same title under two ids", text: "id,title\n1,A\n2,A\n", want: "1|A\n2|A", warning: "same title"},
		{name: "two editorials", text: "title,year\nA,2020\nA,2021\n", want: "|A|year=2020\n|A|year=2021", warning: "same title"},
		{name: "two DOIs", text: "title,doi\nA,10.1000/x\nA,10.1000/y\n", want: "|A|doi=10.1000/x\n|A|doi=10.1000/y", warning: "same title"},
	})
}

// A change to these ids would make the next import of a file start every subject again.
func TestDerivedIDsNeverChange(t *testing.T) {
	t.Parallel()
	var ids []string
	for _, entry := range ReadSubjects(File{Content: []byte("title,abstract,year,doi\nA,b,,10.1000/x\nB,c,,\nC,,2020,\n")}, SubjectColumns{}, new(Findings)).Entries {
		ids = append(ids, entry.Subject.Id)
	}
	if got, want := strings.Join(ids, " "), "doi-c45727653206de2d4680 row-9411f8041c91b7122089 row-a30311a1572ee0ad360c"; got != want {
		t.Errorf("the ids are %s, want %s", got, want)
	}
}

func TestReferences(t *testing.T) {
	t.Parallel()
	const banner = "Record #1 of 2\nContent: text/plain; charset=\"UTF-8\"\n\n"
	checkReadings(t, []reading{
		{
			name: "RIS", text: "\ufeffTY  - JOUR\r\nID  - 7\r\nT1  - Old\r\n   bones\r\nA1  - Ruiz, A\r\nA1  - Okoro, B\r\nY1  - 2001///\r\nJO  - Bones\r\nN2  - One\r\n\r\nUK - based\r\nN2  - Two\r\nER  -",
			want: "|Old bones|abstract:One UK - based\n\nTwo|authors=Ruiz, A; Okoro, B|journal=Bones|year=2001",
		},
		{name: "lines between records", text: banner + "TY  -  JOUR\nTI  -  A\nER  -  \n" + banner + "TY  -  JOUR\nTI  -  B\nER  -\n", want: "|A\n|B"},
		{name: "no ER", text: "TY  - JOUR\nTI  - A\n\n" + banner + "TY  - JOUR\nTI  - B\n", want: "|A\n|B", warning: "no ER line"},
		{name: "one space", text: "TY - JOUR\nTI - A\nER -\n", want: "|A"},
		{name: "pasted from a page", text: "TY  - JOUR\nTI\u00a0\u00a0–\u00a0A\nER  -\n", want: "|A"},
		{name: "tags by name", text: "TY  - JOUR\nAN  - 007\nTI  - A\nAU  - Ruiz\nKW  - x\ny\nER  -\n", choice: SubjectColumns{ID: "AN", Show: []string{"KW", "AU"}}, want: "007|A|KW:x; y|authors:Ruiz|authors=Ruiz"},
		{
			name: "PubMed", file: File{Path: "a.ris"},
			text: "\nPMID- 1\nDP  - 2020 Feb\nTI  - Old\n      bones.\nLID - S01 [pii]\nLID - 10.1000/a [doi]\nAB  - One\n      TY  - two.\nFAU - Ruiz, Ana\nAU  - Ruiz A\nJT  - Bones\nAID - 10.1000/a [doi]\n\nPMID- 2\nBTI - A book\n",
			want: "|Old bones.|abstract:One TY  - two.|authors=Ruiz, Ana|doi=10.1000/a|journal=Bones|year=2020\n|A book",
		},
		{name: "both in one file", text: "PMID- 1\nTI  - A\nTY  - JOUR\nTI  - B\nER  -\nPMID- 2\nTI  - C\n", want: "|A\n|B\n|C"},
		{name: "RIS in a cell", text: "title,text\nA,\"x\nTY  - JOUR\n\"\n", want: "|A|text:x\nTY  - JOUR\n"},
	})
}

func TestJSONLines(t *testing.T) {
	t.Parallel()
	checkReadings(t, []reading{
		{name: "numbers as ids", text: `{"id": 1, "title": "A"}` + "\n" + `{"id": 1700000000000000001, "title": "B", "body_md": "c"}`, want: "1|A\n1700000000000000001|B"},
		{
			name: "flat", text: `{"id": 1700000000000000001, "text": "a\r\nb", "score": 0.10, "metadata": {"k": [1]}}` + "\n" + `{"id": "007", "text": "c", "score": null, "ok": true}`,
			choice: SubjectColumns{KeepAll: true}, want: "1700000000000000001|a b|text:a\r\nb|metadata={\"k\": [1]}|score=0.10\n007|c|text:c|ok=true",
		},
		{name: "flat without flags", text: `{"id": "1", "title": "A", "abstract": "b", "kind": "x"}`, want: "1|A|abstract:b"},
		{name: "titles alone", text: `{"title": "A"}`, want: "|A"},
		{name: "a whole subject's metadata", text: `{"id": "1", "title": "A", "metadata": {"k": "v"}}`, want: "1|A|k=v"},
		{name: "a whole subject with a misspelling", text: `{"id": "1", "title": "A", "no_submitter": true, "bodymd": "b"}`, problem: `unknown field "bodymd"`},
		{name: "NaN", text: `{"id": "1", "title": "A", "body_md": NaN}`, problem: "{1 NaN is not JSON"},
		{name: "a key twice", text: `{"text": "a", "text": "b"}`, problem: "twice"},
		{name: "half a character", text: `{"text": "\ud83d"}` + "\n" + `{"text": "a"}`, problem: "surrogate"},
		{name: "indented", text: "{\n \"text\": \"a\"\n}\n{\n \"text\": \"b\"\n}\n", problem: "jq -c ."},
		{name: "CSV under the wrong name", text: "title\nA\n", file: File{Path: "a.jsonl"}, want: "|A"},
	})
}

func TestPeopleInACell(t *testing.T) {
	t.Parallel()
	got := peopleIn(`a@x.org b@x.org; Cy D<c@x.org>, Eli F` + "\n" + `["g@x.org"]`)
	if want := []string{"a@x.org", "b@x.org", "c@x.org", "Eli F", "g@x.org"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
