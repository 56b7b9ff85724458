package bulk

import (
	"encoding/csv"
	"errors"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

type column string

const (
	nameColumn          column = "name"
	firstNameColumn     column = "first name"
	lastNameColumn      column = "last name"
	emailColumn         column = "email"
	idColumn            column = "id"
	rolesColumn         column = "roles"
	organizationsColumn column = "organizations"
	campaignsColumn     column = "campaigns"
)

// columns maps each recognized heading, normalized by headingKey, to its column.
var columns = func() map[string]column {
	byHeading := map[string]column{}
	for meaning, headings := range map[column]string{
		nameColumn:          "name names fullname displayname person reviewer reviewername",
		firstNameColumn:     "firstname givenname forename",
		lastNameColumn:      "lastname familyname surname",
		emailColumn:         "email emails emailaddress mail mailaddress",
		idColumn:            "id userid",
		rolesColumn:         "roles role",
		organizationsColumn: "organizations organization organisations organisation orgs org affiliations affiliation institution",
		campaignsColumn:     "campaigns campaign",
	} {
		for heading := range strings.FieldsSeq(headings) {
			byHeading[heading] = meaning
		}
	}
	return byHeading
}()

func headingKey(heading string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, heading)
}

// maxLinesAboveHeader is how many lines may stand above the header.
const maxLinesAboveHeader = 20

// separatorLine matches the "sep=" line with which a CSV file tells Excel its separator.
var separatorLine = regexp.MustCompile(`(?i)^"?sep=([,;\t|])`)

func newCSV(text string, separator rune) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	return reader
}

// findHeader returns the index and separator of the line that names the most known
// columns. The first such line wins a tie. The index is -1 if no line names any.
func findHeader(lines []string) (index int, separator rune) {
	separators := ",;\t"
	if declared := separatorLine.FindStringSubmatch(lines[0]); declared != nil {
		separators = declared[1]
	}
	index, most := -1, 0
	for i, line := range lines[:min(len(lines), maxLinesAboveHeader+1)] {
		for _, candidate := range separators {
			cells, _ := newCSV(line, candidate).Read() // a line that is not CSV names no column
			known := slices.DeleteFunc(cells, func(cell string) bool { return columns[headingKey(cell)] == "" })
			if len(known) > most {
				index, separator, most = i, candidate, len(known)
			}
		}
	}
	return index, separator
}

type row struct {
	line  int
	cells map[column]string
}

// readSheet returns the rows under the header that are not blank.
func readSheet(text string, found *Findings) (rows []row) {
	lines, ok := linesOf(text, found)
	if !ok {
		return nil
	}
	above, separator := findHeader(lines)
	if above < 0 {
		found.Problemf(1, "there is no header; start the file with a line such as name,email")
		return nil
	}
	for i, line := range lines[:above] {
		if headingKey(line) != "" && !separatorLine.MatchString(line) {
			found.Warningf(i+1, "passed over, because it is above the header")
		}
	}
	reader := newCSV(strings.Join(lines[above:], "\n"), separator)
	headings, _ := reader.Read() // findHeader has read it
	meanings := readHeader(headings, above+1, found)
	for meanings != nil {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			found.Problemf(above+bad.StartLine, `a quotation mark is out of place; quote the whole cell, and write "" for a mark inside it`)
			continue
		}
		line, _ := reader.FieldPos(0)
		next := row{above + line, map[column]string{}}
		for i, cell := range cells {
			switch cell = strings.TrimFunc(norm.NFC.String(cell), isInvisible); {
			case cell == "":
			case i >= len(headings):
				found.Problemf(next.line, "%.80q is under no heading; put quotation marks around a cell that holds %q", cell, separator)
			default:
				next.cells[meanings[i]] = cell
			}
		}
		if len(next.cells) > 0 {
			rows = append(rows, next)
		}
	}
	return rows
}

func isInvisible(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) }

// readHeader returns the meaning of each column, or nil if there is no column for names.
func readHeader(headings []string, line int, found *Findings) []column {
	meanings, known := make([]column, len(headings)), slices.Sorted(maps.Keys(columns))
	for i, heading := range headings {
		key := headingKey(heading)
		switch meaning := columns[key]; {
		case meaning != "" && slices.Contains(meanings, meaning):
			found.Problemf(line, "the column %.80q is a second one for %s; keep one", heading, meaning)
		case meaning != "":
			meanings[i] = meaning
		case key == "":
			found.Warningf(line, "column %d has no heading, and is not read", i+1)
		default:
			near := columns[jsondoc.Nearest(key, known)]
			if strings.Contains(key, "email") && !slices.ContainsFunc(headings, func(other string) bool { return columns[headingKey(other)] == emailColumn }) {
				near = emailColumn
			}
			if near != "" {
				found.Problemf(line, "the column %.80q is unknown; name it %q, or remove it", heading, near)
			} else {
				found.Warningf(line, "the column %.80q is not read; the columns are name, email, id, roles, organizations and campaigns", heading)
			}
		}
	}
	if !slices.Contains(meanings, nameColumn) && !slices.Contains(meanings, firstNameColumn) && !slices.Contains(meanings, lastNameColumn) {
		found.Problemf(line, `there is no column "name"`)
		return nil
	}
	return meanings
}
