package bulk

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/protocol/jsondoc"
	"github.com/assize/assize/internal/quote"
)

// An object is one line of JSON Lines.
type object struct {
	line    int
	members []member
}

// A member keeps its value as it was typed, so that a number loses no digit.
type member struct {
	key   string
	value json.RawMessage
}

var (
	jsonStart = regexp.MustCompile(`^(\{|\[\s*[{\]])`)
	nonNumber = regexp.MustCompile(`^(NaN|Infinity)`)
)

func isJSON(text, path string) bool {
	return jsonStart.MatchString(trim(text)) || isAmong(strings.ToLower(filepath.Ext(path)), ".jsonl .ndjson") && strings.Contains(text, "\n{")
}

func readObjects(text string, found *Findings) (objects []object) {
	first, rest, _ := strings.Cut(trim(text), "\n")
	if strings.HasPrefix(first, "[") {
		found.Problemf(1, "this is one JSON array; put each subject on a line of its own, as jq -c '.[]' does")
		return nil
	}
	if rest != "" && !json.Valid([]byte(first)) && json.NewDecoder(strings.NewReader(text)).Decode(new(json.RawMessage)) == nil {
		found.Problemf(1, "this JSON is spread over several lines; put each subject on a line of its own, as jq -c . does")
		return nil
	}
	for i, line := range strings.Split(text, "\n") {
		// Concatenated files can have a byte order mark at the start of any line.
		if line = trim(line); line == "" {
			continue
		}
		if members, err := readMembers(line); err != nil {
			found.Problemf(i+1, "%v", err)
		} else {
			objects = append(objects, object{i + 1, members})
		}
	}
	return objects
}

func readMembers(line string) (members []member, err error) {
	const shape = "each line must be one whole JSON object"
	if bad, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(line), new(json.RawMessage))); ok {
		if word := nonNumber.FindString(line[max(bad.Offset-1, 0):]); word != "" {
			return nil, fmt.Errorf("%s is not JSON; write null for a missing value, as pandas' to_json does", word)
		}
		return nil, fmt.Errorf("not valid JSON: %w (%s)", bad, shape)
	}
	decoder := json.NewDecoder(strings.NewReader(line))
	if opening, err := decoder.Token(); err != nil || opening != json.Delim('{') {
		return nil, fmt.Errorf("%s, such as %s", shape, `{"id": "s-1", "title": "A title"}`)
	}
	for seen := map[string]bool{}; decoder.More(); {
		key, err := decoder.Token()
		next := member{key: fmt.Sprint(key)}
		if err := errors.Join(err, decoder.Decode(&next.value)); err != nil {
			return nil, err
		}
		if seen[next.key] {
			return nil, quote.Errorf("the key %.80q is there twice; keep one", next.key)
		}
		seen[next.key], members = true, append(members, next)
	}
	return members, nil
}

// flatTable makes a column of each key. A value that is neither a string nor null stays JSON text.
func flatTable(objects []object, found *Findings) *table {
	b := tableBuilder{indexes: map[string]int{}}
	for _, o := range objects {
		b.rows = append(b.rows, row{line: o.line})
		for _, m := range o.members {
			text := string(m.value)
			if text == "null" {
				text = ""
			} else if text[0] == '"' {
				value, problems := jsondoc.ParseJSON(m.value)
				if len(problems) > 0 {
					found.Problemf(o.line, "%.80q: %s", m.key, problems[0].Message)
					continue
				}
				text = value.Text
			}
			if !b.set(m.key, text) {
				found.Problemf(o.line, "the file has more than the limit of %d different keys", maxNamedColumns)
				return nil
			}
		}
	}
	b.rows = slices.DeleteFunc(b.rows, row.blank)
	return &b.table
}

// A jsonForm is what the keys of a file say that it holds.
type jsonForm int

const (
	flatRows jsonForm = iota
	wholeSubjects
	// idsAndTitles are whole subjects that are flat rows too.
	idsAndTitles
)

func formOf(objects []object) jsonForm {
	fields, keys := new(v1.Subject).ProtoReflect().Descriptor().Fields(), map[string]bool{}
	for _, o := range objects {
		for _, m := range o.members {
			keys[m.key] = true
		}
	}
	form := idsAndTitles
	for key := range keys {
		switch {
		case fields.ByTextName(key) == nil && fields.ByJSONName(key) == nil, !keys["id"] && key == "title":
			form = flatRows
		case !isAmong(key, "id title kind metadata fields"): // other tools' rows have these keys too
			return wholeSubjects
		case key != "id" && key != "title" && form != flatRows:
			form = wholeSubjects
		}
	}
	return form
}

// readWhole reads objects with the fields of the API's Subject, whose artifacts' paths start from dir.
func readWhole(objects []object, dir string, found *Findings) (entries []Entry) {
	firstLine := map[string]int{}
	for _, o := range objects {
		entry, err := o.subject(dir)
		if err != nil {
			found.Problemf(o.line, "%v", err)
			continue
		}
		if first, taken := firstLine[entry.Subject.Id]; taken && entry.Subject.Id != "" {
			found.Problemf(o.line, "the id %.80q is on line %d too", entry.Subject.Id, first)
			continue
		}
		firstLine[entry.Subject.Id], entries = o.line, append(entries, entry)
	}
	return entries
}

func (o object) subject(dir string) (Entry, error) {
	entry := Entry{Line: o.line, Subject: new(v1.Subject), Files: map[int]string{}}
	whole := &jsondoc.Value{Kind: jsondoc.Object}
	for _, m := range o.members {
		if m.key == "id" && strings.ContainsRune("-0123456789", rune(m.value[0])) {
			m.value = fmt.Appendf(nil, `"%s"`, m.value)
		}
		value, problems := jsondoc.ParseJSON(m.value)
		if len(problems) > 0 {
			return entry, quote.Errorf("%.80q: %s", m.key, problems[0].Message)
		}
		whole.Members = append(whole.Members, jsondoc.Member{Key: m.key, Value: value})
	}
	if artifacts := whole.Get("artifacts"); artifacts != nil {
		for i, artifact := range artifacts.Items {
			if local := artifact.Get("path"); local.Is(jsondoc.String) {
				path := filepath.FromSlash(strings.ReplaceAll(local.Text, `\`, "/"))
				if !filepath.IsAbs(path) {
					path = filepath.Join(dir, path)
				}
				entry.Files[i] = Locate(path)
				artifact.Members = slices.DeleteFunc(artifact.Members, func(m jsondoc.Member) bool { return m.Key == "path" })
			}
		}
	}
	if err := protojson.Unmarshal(whole.JSON(), entry.Subject); err != nil {
		// Drop the error's position: it refers to the converted JSON, which the user never saw.
		parts := strings.SplitN(err.Error(), "): ", 2)
		return entry, fmt.Errorf("%s (to read the keys as columns, and not as a subject's fields, name them with --title, --show or --keep)", parts[len(parts)-1])
	}
	return entry, nil
}
