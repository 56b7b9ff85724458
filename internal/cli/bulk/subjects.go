package bulk

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
)

// An Entry is one subject to import. Line is 0 for a file of a folder.
type Entry struct {
	Line    int
	Subject *v1.Subject
	// Files are the local paths of the subject's artifacts, by their index.
	Files map[int]string
	// Submitter and Conflicted are people as a row names them, for the caller to look up.
	Submitter  string
	Conflicted []string
	// Derived is set if the id was made from the DOI or the content.
	Derived bool
	// OtherIDs are the derived ids under which another file may have brought the same subject.
	OtherIDs []string
}

// Subjects is what a file or a folder holds.
type Subjects struct {
	Entries []Entry
	// Use is nil unless the entries were made from columns.
	Use *Use
	// NoSubmitter is set if the file has no place for a submitter, so that there is none unless a flag names one.
	NoSubmitter bool
	// Repeats counts the rows that were passed over because they repeat an earlier one.
	Repeats int
}

// ReadSubjects reads a workbook, CSV, TSV, RIS, PubMed's format or JSON Lines.
func ReadSubjects(file File, choice SubjectColumns, found *Findings) (subjects Subjects) {
	var t *table
	if file.isWorkbook() {
		t = file.readWorkbook(choice.weigh, found)
	} else if text, ok := file.text(found); ok {
		switch {
		case trim(text) == "":
		case isJSON(text, file.Path):
			objects := readObjects(text, found)
			if form := formOf(objects); form != flatRows && !choice.Given() {
				subjects = Subjects{Entries: readWhole(objects, filepath.Dir(file.Path), found), NoSubmitter: form == idsAndTitles}
			} else if len(objects) > 0 {
				t = flatTable(objects, found)
			}
		case isReferences(text):
			t = readReferences(text, found)
		default:
			t = readSeparated(text, file.Path, choice.weigh, found)
		}
	}
	if t != nil {
		if l := choice.layOut(t, found); l != nil {
			subjects = l.subjects(found)
		}
	}
	if len(subjects.Entries)+len(found.Problems) == 0 {
		found.Problemf(0, "there is no subject in it")
	}
	return subjects
}

func (l *layout) subjects(found *Findings) Subjects {
	subjects := Subjects{Use: l.use(), NoSubmitter: l.submitter < 0}
	needed, earlier := slices.Concat([]int{l.id, l.title, l.submitter, l.conflicts}, l.shown), newRepeats()
	var withoutID, untitled []int
	for _, r := range l.rows {
		before := len(found.Problems)
		l.reportFaults(r, needed, found.Problemf)
		l.reportFaults(r, l.kept, found.Warningf)
		entry := l.entry(r)
		switch id := entry.Subject.Id; {
		case len(found.Problems) > before:
		case entry.Subject.Title == "":
			found.Problemf(r.line, "this has no title and nothing else to show; fill it in, or remove it")
		case roundedNumber.MatchString(id):
			found.Problemf(r.line, "the id %s is a number that a spreadsheet has rounded; format the column as text and enter it again, or pass --no-id", id)
		default:
			fingerprint := l.identify(r, entry.Subject)
			if l.title >= 0 && fingerprint.title == "" {
				untitled = append(untitled, r.line)
			}
			entry.OtherIDs = fingerprint.ids()
			if entry.Derived = id == ""; entry.Derived {
				if entry.Subject.Id = entry.OtherIDs[0]; l.id >= 0 {
					withoutID = append(withoutID, r.line)
				}
			}
			if earlier.isRepeat(entry, fingerprint, found) {
				subjects.Repeats++
			} else {
				subjects.Entries = append(subjects.Entries, entry)
			}
		}
	}
	found.WarnOfLines(untitled, "this has no title, and gets the start of its text as one")
	found.WarnOfLines(withoutID, "this has no id, and gets one from its DOI or its content")
	return subjects
}

const (
	// maxTitleLength is the engine's limit.
	maxTitleLength = 500
	// excerptLength is the length of a title that is taken from the text.
	excerptLength = 80
)

var (
	roundedNumber = regexp.MustCompile(`^\d([.,]\d+)?E\+\d\d$`)
	yearPattern   = regexp.MustCompile(`\b(1[5-9]|20)\d\d`)
)

// entry makes a row's subject. Its id is empty if the row gives none.
func (l *layout) entry(r row) Entry {
	subject := &v1.Subject{Id: trim(r.cell(l.id)), Title: trim(r.cell(l.title)), Metadata: l.metadata(r)}
	shown := l.shown
	// A title is one short line. One that has to be changed to fit is also shown as it was typed.
	if fitted := shorten(subject.Title, maxTitleLength); strings.Contains(subject.Title, "\n") || len([]rune(subject.Title)) > maxTitleLength {
		if subject.Title = fitted; !slices.Contains(shown, l.title) {
			shown = slices.Concat([]int{l.title}, shown)
		}
	}
	for _, i := range shown {
		if text := r.cell(i); trim(text) != "" {
			subject.Fields = append(subject.Fields, &ev.Field{Name: l.columns[i].name, Text: text})
		}
	}
	if subject.Title == "" && len(subject.Fields) > 0 {
		subject.Title = shorten(subject.Fields[0].Text, excerptLength)
	}
	entry := Entry{Line: r.line, Subject: subject, Conflicted: peopleIn(r.cell(l.conflicts))}
	// Everyone who submitted it is kept from reviewing it, and the engine records the first as its submitter.
	if submitters := peopleIn(r.cell(l.submitter)); len(submitters) > 0 {
		entry.Submitter, entry.Conflicted = submitters[0], append(entry.Conflicted, submitters[1:]...)
	}
	return entry
}

func (l *layout) metadata(r row) map[string]string {
	metadata := map[string]string{}
	keep := func(name, text string) {
		if text != "" {
			metadata[name] = text
		}
	}
	for name, i := range l.reference {
		if !slices.Contains(l.kept, i) {
			keep(name, l.part(r, name))
		}
	}
	for _, i := range l.kept {
		keep(l.columns[i].name, trim(r.cell(i)))
	}
	return metadata
}

// part returns a part of a row's reference, by its name in referenceHeadings.
func (l *layout) part(r row, name string) string {
	i, ok := l.reference[name]
	if !ok {
		return ""
	}
	text := trim(r.cell(i))
	switch name {
	case "year":
		return cmp.Or(yearPattern.FindString(text), text)
	case "doi":
		return cmp.Or(doiIn(text), text)
	}
	return text
}

// shorten makes one line of at most limit characters.
func shorten(text string, limit int) string {
	line := []rune(strings.Join(strings.Fields(text), " "))
	if len(line) > limit {
		line = append(line[:limit-1], '…')
	}
	return string(line)
}

// peopleIn splits a list of addresses, names or user ids. Of "Name <address>" it takes the address.
func peopleIn(cell string) (people []string) {
	for part := range strings.FieldsFuncSeq(cell, func(r rune) bool { return strings.ContainsRune(",;|\n", r) }) {
		words := []string{part}
		if strings.Contains(part, "@") {
			words = slices.DeleteFunc(strings.Fields(strings.ReplaceAll(part, "<", " ")), func(word string) bool { return !strings.Contains(word, "@") })
		}
		for _, word := range words {
			if word = strings.Trim(trim(word), `<>()[]"' `); word != "" {
				people = append(people, strings.TrimPrefix(word, "mailto:"))
			}
		}
	}
	return people
}
