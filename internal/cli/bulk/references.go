package bulk

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// referenceParts lists, for RIS and for PubMed's format, the tags that may give each part of a
// reference. A record's part is the first of them that it has.
var referenceParts = []struct{ name, ris, pubMed string }{
	{"title", "TI T1 CT BT", "TI BTI TT"},
	{"abstract", "AB N2", "AB OAB"},
	{"authors", "AU A1", "FAU AU CN"},
	{"year", "PY Y1 DA", "DP"},
	{"journal", "JF JO T2 JA J2", "JT TA"},
	{"doi", "DO DI DOI", "DOI"},
}

var (
	firstTag   = regexp.MustCompile(`(?m)^[ \x{feff}]*(TY[\pZ\t]+|PMID)\p{Pd}[\pZ\s]`)
	taggedLine = regexp.MustCompile(`^([A-Z][A-Z0-9]{1,3})([\pZ\t]*)\p{Pd}(?:[\pZ\s]|$)`)
)

// isReferences reports whether a record of RIS or of PubMed's format begins near the top of a text,
// and not inside a quoted cell.
func isReferences(text string) bool {
	at := firstTag.FindStringIndex(text[:min(len(text), 8<<10)])
	return at != nil && strings.Count(text[:at[0]], `"`)%2 == 0
}

// A record is one reference.
type record struct {
	line   int
	pubMed bool
	// gap is what stands between TY and its dash, in a record that has had its TY.
	gap    string
	values []taggedValue
}

type taggedValue struct {
	tag   string
	lines []string
}

// readReferences reads RIS and PubMed's format. The parts of a reference are columns under their
// names, and any other tag is a column of its own.
func readReferences(text string, found *Findings) *table {
	b := tableBuilder{indexes: map[string]int{}}
	for i, part := range referenceParts {
		b.indexes[part.name], b.columns = i, append(b.columns, column{part.name, []string{part.name}})
	}
	var unended []int
	splitRecords(text, func(r *record, ended bool) {
		if !ended && !r.pubMed {
			unended = append(unended, r.line)
		}
		r.addTo(&b, found)
	})
	found.WarnOfLines(unended, "this record has no ER line; check that it was not cut short")
	b.tagged = true
	return &b.table
}

// splitRecords calls each for every record. Lines between records, such as "Record #3 of 18", are dropped.
func splitRecords(text string, each func(r *record, ended bool)) {
	var open *record
	// loose holds the untagged lines after a blank one. They go on the last value only if the record does.
	var loose []string
	finish := func(ended bool) {
		if open != nil {
			each(open, ended)
		}
		open, loose = nil, nil
	}
	number := 0
	for line := range strings.Lines(text) {
		number++
		tag, gap, value := open.cutTag(line)
		if tag == "" {
			if line = trim(line); open != nil && (line == "" || loose != nil) {
				loose = append(loose, line)
			} else if open != nil {
				open.extend(line)
			}
			continue
		}
		if open != nil && (tag == "TY" && (open.gap != "" || open.pubMed) || tag == "PMID" && gap == "" && (open.pubMed || loose != nil)) {
			finish(false)
		}
		if open != nil {
			open.extend(loose...)
		}
		if loose = nil; tag == "ER" || tag == "EF" && open == nil {
			finish(true)
			continue
		}
		if open == nil {
			open = &record{line: number, pubMed: tag == "PMID"}
		}
		if tag == "TY" {
			open.gap = gap
		}
		open.values = append(open.values, taggedValue{tag, []string{value}})
	}
	finish(false)
}

// cutTag splits a tagged line of the record, which may be nil. It returns no tag for a wrapped line, such
// as "UK - based", unless the record's TY is spaced in that way too.
func (r *record) cutTag(line string) (tag, gap, value string) {
	line = strings.TrimPrefix(line, "\ufeff")
	if r == nil {
		line = trim(line)
	}
	match := taggedLine.FindStringSubmatch(line)
	if match == nil {
		return "", "", ""
	}
	tag, gap = match[1], strings.Repeat(" ", utf8.RuneCountInString(match[2]))
	if len(tag+gap) == 4 || gap == "  " || gap != "" && (tag == "TY" || tag == "ER" || r != nil && gap == r.gap) {
		return tag, gap, trim(line[len(match[0]):])
	}
	return "", "", ""
}

func (r *record) extend(lines ...string) {
	last := &r.values[len(r.values)-1]
	last.lines = append(last.lines, lines...)
}

// texts returns each tag's values, with wrapped lines joined, and the tags in their order.
func (r *record) texts() (byTag map[string][]string, tags []string) {
	byTag = map[string][]string{}
	for _, value := range r.values {
		tag, wrap := value.tag, " "
		if !r.pubMed && (tag == "KW" || tag == "AU") { // EndNote tags only the first of a list
			wrap = "; "
		}
		text := strings.Join(slices.DeleteFunc(value.lines, func(line string) bool { return line == "" }), wrap)
		if doi, ok := strings.CutSuffix(text, "[doi]"); ok && (tag == "LID" || tag == "AID") {
			tag, text = "DOI", strings.ReplaceAll(doi, " ", "")
		}
		// Two authors can have one name. Any other value that is repeated says nothing new.
		if text == "" || slices.Contains(byTag[tag], text) && !isAmong(tag, "AU A1 FAU") {
			continue
		}
		if byTag[tag] == nil {
			tags = append(tags, tag)
		}
		byTag[tag] = append(byTag[tag], text)
	}
	return byTag, tags
}

func (r *record) addTo(b *tableBuilder, found *Findings) {
	b.rows = append(b.rows, row{line: r.line})
	byTag, tags := r.texts()
	for i, part := range referenceParts {
		candidates, between := part.ris, "; "
		if r.pubMed {
			candidates = part.pubMed
		}
		if part.name == "abstract" {
			between = "\n\n"
		}
		for tag := range strings.FieldsSeq(candidates) {
			if byTag[tag] == nil {
				continue
			}
			if part.name == "title" && len(byTag[tag]) > 1 {
				found.Warningf(r.line, "this record has several titles, which were joined; if it is two records, put an ER line between them")
			}
			if !slices.Contains(b.columns[i].headings, tag) {
				b.columns[i].headings = append(b.columns[i].headings, tag)
			}
			b.set(part.name, strings.Join(byTag[tag], between))
			delete(byTag, tag)
			break
		}
	}
	for _, tag := range tags {
		if byTag[tag] != nil && !b.set(tag, strings.Join(byTag[tag], "; ")) {
			found.Problemf(r.line, "the file has more than the limit of %d different tags", maxNamedColumns)
			return
		}
	}
}
