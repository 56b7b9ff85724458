package bulk

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
)

// A fingerprint is what a row is recognized by, apart from its id. Derived ids are made of it, so a change
// to how it is computed would make the next import start every subject again.
type fingerprint struct {
	// doi and content are hashes, because reviewers see a subject's id and not its DOI. doi may be empty.
	doi, content string
	// title is empty if the row has none of its own.
	title string
	// bare is set if the content is a title and nothing else, and the row has its own id.
	bare bool
}

// ids returns the ids that can be derived, with the best first. Only a row that has its own id can have none.
func (f fingerprint) ids() (ids []string) {
	if f.doi != "" {
		ids = append(ids, f.doi)
	}
	if !f.bare {
		ids = append(ids, f.content)
	}
	return ids
}

func hashOf(prefix string, parts ...string) string {
	sum := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(sum, "%d:%s", len(part), part)
	}
	return fmt.Sprintf("%s-%x", prefix, sum.Sum(nil)[:10])
}

// TitleKey is equal for titles that differ only in case, spacing or a full stop at the end.
func TitleKey(title string) string { return strings.TrimSuffix(fold(title), ".") }

var doiPattern = regexp.MustCompile(`\b10\.\d{4,}(\.\d+)*/\S+`)

// doiIn returns the first DOI in a text, which may be a link to it, or "".
func doiIn(text string) string {
	if unescaped, err := url.PathUnescape(text); err == nil {
		text = unescaped
	}
	return strings.TrimRight(doiPattern.FindString(text), ".,;")
}

func (l *layout) identify(r row, subject *v1.Subject) fingerprint {
	id := fingerprint{title: TitleKey(trim(r.cell(l.title)))}
	// A table without titles is no list of references, and many of its rows may be about one paper.
	if doi := doiIn(l.part(r, "doi")); doi != "" && l.title >= 0 {
		id.doi = hashOf("doi", strings.ToLower(doi))
	}
	var parts []string
	for _, i := range l.shown {
		name := fold(l.columns[i].name)
		if i == l.text {
			name = "" // each tool has its own heading for the abstract
		}
		if text := trim(r.cell(i)); text != "" {
			parts = append(parts, name+"\n"+norm.NFC.String(text))
		}
	}
	slices.Sort(parts)
	if parts == nil { // many papers are called "Editorial"
		parts = []string{fold(l.part(r, "authors")), l.part(r, "year"), fold(l.part(r, "journal"))}
		id.bare = strings.Join(parts, "") == "" && subject.Id != ""
	}
	id.content = hashOf("row", append(parts, id.title)...)
	return id
}

// repeats remembers the rows of a file that were not passed over.
type repeats struct{ byID, byDOI, byContent, byTitle map[string]*seenRow }

type seenRow struct {
	Entry
	fingerprint
}

func newRepeats() repeats {
	return repeats{map[string]*seenRow{}, map[string]*seenRow{}, map[string]*seenRow{}, map[string]*seenRow{}}
}

// isRepeat reports whether a row has the id, the DOI or the content of an earlier one, and otherwise remembers it.
// It warns where passing over the row loses something, and where only the title is the same.
func (s repeats) isRepeat(entry Entry, id fingerprint, found *Findings) bool {
	next := &seenRow{entry, id}
	if first := s.byDOI[id.doi]; first != nil && id.doi != "" {
		if first.title != id.title {
			found.Warningf(entry.Line, "passed over, because line %d has the same DOI, although under another title; if this is another work, remove its DOI", first.Line)
		}
		first.warnOfLosses(next, found)
		return true
	}
	if first := s.byID[entry.Subject.Id]; first != nil {
		if first.content != id.content {
			found.Warningf(entry.Line, "passed over, because line %d has the same id, although with other content; if this is another subject, pass --no-id or another --id", first.Line)
			return true
		}
		first.warnOfLosses(next, found)
		return true
	}
	if first := s.byContent[id.content]; first != nil && !id.bare && (first.doi == "" || id.doi == "") {
		first.warnOfLosses(next, found)
		return true
	}
	if first := s.byTitle[id.title]; first != nil && id.title != "" {
		found.Warningf(entry.Line, "line %d has the same title; both are imported", first.Line)
	} else {
		s.byTitle[id.title] = next
	}
	s.byID[entry.Subject.Id], s.byDOI[id.doi], s.byContent[id.content] = next, next, next
	return false
}

// warnOfLosses warns of what a repeated row says and the first row does not.
func (first *seenRow) warnOfLosses(repeat *seenRow, found *Findings) {
	var lost []string
	if !repeat.Derived && repeat.Subject.Id != first.Subject.Id {
		lost = append(lost, "id")
	}
	if repeat.Submitter != first.Submitter || !slices.Equal(repeat.Conflicted, first.Conflicted) {
		lost = append(lost, "submitter or conflicts")
	}
	if len(repeat.Subject.Fields) > len(first.Subject.Fields) {
		lost = append(lost, "text")
	}
	for _, name := range slices.Sorted(maps.Keys(repeat.Subject.Metadata)) {
		// Each database spells authors and journals in its own way.
		if repeat.Subject.Metadata[name] != first.Subject.Metadata[name] && !isAmong(name, "authors year journal doi") {
			lost = append(lost, name)
		}
	}
	if lost != nil {
		found.Warningf(repeat.Line, "passed over as a repeat of line %d, although it differs in %s", first.Line, QuoteAll(lost))
	}
}

// SameWork reports whether two subjects with one title have the same DOI or, where either has none,
// show the same text.
func SameWork(a, b *v1.Subject) bool {
	if first, second := keptDOI(a), keptDOI(b); first != "" && second != "" {
		return strings.EqualFold(first, second)
	}
	return len(a.GetFields()) > 0 && slices.EqualFunc(a.GetFields(), b.GetFields(), func(a, b *ev.Field) bool {
		return norm.NFC.String(trim(a.Text)) == norm.NFC.String(trim(b.Text))
	})
}

func keptDOI(subject *v1.Subject) string {
	for _, name := range slices.Sorted(maps.Keys(subject.GetMetadata())) {
		if isAmong(headingKey(name), doiHeadings) {
			return doiIn(subject.Metadata[name])
		}
	}
	return ""
}
