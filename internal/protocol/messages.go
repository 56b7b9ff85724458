package protocol

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/assize/assize/internal/protocol/jsondoc"
	"github.com/assize/assize/internal/quote"
)

// failure is one node of the library's tree of errors, whose order is random.
type failure = jsonschema.ValidationError

// failures flattens a tree to its first leaves, in a fixed order. A choice
// between alternatives stays whole, unless only one of them has the value's type.
func failures(root *failure) []*failure {
	var leaves []*failure
	var flatten func(*failure)
	flatten = func(f *failure) {
		causes := f.Causes
		if f.Message == "anyOf failed" || f.Message == "oneOf failed" {
			causes = slices.DeleteFunc(slices.Clone(causes), func(c *failure) bool {
				return c.InstanceLocation == f.InstanceLocation && len(c.Causes) == 0 && strings.HasSuffix(c.KeywordLocation, "/type")
			})
			if len(causes) > 1 {
				causes = nil
			}
		} else if strings.HasPrefix(f.Message, "valid must be") { // of "contains", which no single item fails
			causes = nil
		}
		if len(causes) == 0 {
			leaves = append(leaves, f)
		}
		for _, cause := range causes {
			flatten(cause)
		}
	}
	flatten(root)
	slices.SortFunc(leaves, compareFailures)
	leaves = slices.CompactFunc(leaves, func(a, b *failure) bool {
		return a.InstanceLocation == b.InstanceLocation && a.AbsoluteKeywordLocation == b.AbsoluteKeywordLocation
	})
	return leaves[:min(len(leaves), jsondoc.MaxProblems)]
}

func compareFailures(a, b *failure) int {
	return cmp.Or(comparePointers(a.InstanceLocation, b.InstanceLocation),
		cmp.Compare(a.AbsoluteKeywordLocation, b.AbsoluteKeywordLocation), cmp.Compare(a.KeywordLocation, b.KeywordLocation))
}

// invalid adds a problem for each reason why the library refused the subschema at base.
func (r *report) invalid(base string, err error) {
	root, ok := errors.AsType[*failure](err)
	if !ok {
		r.fail("invalid_schema", base, "not valid JSON Schema: %.200s", err)
		return
	}
	for _, f := range failures(root) {
		path := base + plainPointer(f.InstanceLocation)
		for len(f.Causes) > 0 {
			f = slices.MinFunc(f.Causes, compareFailures)
		}
		r.fail("invalid_schema", path, "not valid JSON Schema: %.200s", f.Message)
	}
}

// explain turns the library's reasons for refusing value into problems. It returns at least one.
func (s *schema) explain(err error, value *jsondoc.Value) []Problem {
	var r report
	if root, ok := errors.AsType[*failure](err); ok {
		for _, f := range failures(root) {
			r.problems = append(r.problems, s.describe(f, value)...)
		}
	}
	if len(r.problems) == 0 {
		r.fail("invalid_value", "", "does not match the schema")
	}
	return r.problems
}

// origin returns the subschema and the keyword that failed. The keyword of the
// schema `false` is empty.
func (s *schema) origin(f *failure) (*subschema, string) {
	_, fragment, _ := strings.Cut(f.AbsoluteKeywordLocation, "#")
	pointer := plainPointer(fragment)
	if f.Message == "not allowed" {
		return cmp.Or(s.byPath[pointer], s.root), ""
	}
	keyword := ""
	for pointer != "" {
		slash := strings.LastIndexByte(pointer, '/')
		pointer, keyword = pointer[:slash], pointer[slash+1:]
		if sub := s.byPath[pointer]; sub != nil {
			return sub, keyword
		}
	}
	return s.root, keyword
}

func (s *schema) describe(f *failure, document *jsondoc.Value) []Problem {
	var r report
	sub, keyword := s.origin(f)
	path := plainPointer(f.InstanceLocation)
	v, rule, subject := document.Find(path), sub.source.Get(keyword), ""
	if strings.Contains(strings.ReplaceAll(f.KeywordLocation, "/properties/propertyNames", ""), "/propertyNames") {
		v, subject = &jsondoc.Value{Kind: jsondoc.String, Text: path[strings.LastIndexByte(path, '/')+1:]}, "the key "
	}
	switch keyword {
	case "required":
		r.missing(path, v, rule, "")
	case "dependentRequired":
		for _, m := range members(rule) {
			if strings.HasPrefix(plainPointer(f.AbsoluteKeywordLocation), schemaURL+"#"+jsondoc.Child(sub.path+"/"+keyword, m.Key)+"/") {
				r.missing(path, v, m.Value, " when "+jsondoc.Quote(m.Key)+" is set")
			}
		}
	case "additionalProperties":
		r.unknown(path, v, sub)
	case "type":
		r.fail("wrong_type", path, "%smust be %s, not %s", subject, choices(texts(rule), typeName), show(v))
	case "anyOf", "oneOf":
		r.fail("invalid_value", path, "%s%s", subject, s.alternatives(f, document))
	default:
		r.fail("invalid_value", path, "%s%s", subject, cmp.Or(requirement(sub, keyword, v), f.Message))
	}
	if sentence := text(sub.source.Get("$comment")); sentence != "" && s.commented {
		for i := range r.problems {
			r.problems[i].Message = sentence
		}
	}
	return r.problems
}

func (r *report) missing(path string, object, names *jsondoc.Value, condition string) {
	present := make(map[string]bool, len(object.Members))
	for _, m := range object.Members {
		present[m.Key] = true
	}
	for _, name := range texts(names) {
		if !present[name] && len(r.problems) < jsondoc.MaxProblems {
			r.fail("missing_key", jsondoc.Child(path, name), "%s is required%s; add it", jsondoc.Quote(name), condition)
		}
	}
}

func (r *report) unknown(path string, object *jsondoc.Value, sub *subschema) {
	const mostCompared = 100
	var known, extra []string
	for _, m := range members(sub.source.Get("properties")) {
		known = append(known, m.Key)
	}
	for _, m := range object.Members {
		matches := func(e edge) bool { return e.pattern.Regexp != nil && e.pattern.MatchString(m.Key) }
		if sub.properties[m.Key] == nil && !slices.ContainsFunc(sub.edges, matches) {
			extra = append(extra, m.Key)
		}
	}
	advice := "; remove it"
	if len(known) > 0 {
		advice += ", or use " + choices(known, jsondoc.Quote)
	}
	slices.Sort(extra)
	for _, key := range extra[:min(len(extra), jsondoc.MaxProblems)] {
		r.fail("unknown_key", jsondoc.Child(path, key), "%s is not a known key%s",
			jsondoc.Quote(key), suggest(key, known[:min(len(known), mostCompared)], advice))
	}
}

// alternatives describes a failed anyOf or oneOf by giving the first problem with each choice.
func (s *schema) alternatives(f *failure, document *jsondoc.Value) string {
	const mostShown = 4
	if len(f.Causes) == 0 {
		return "matches more than one of the alternatives; it must match exactly one"
	}
	var reasons []string
	for _, cause := range f.Causes[:min(len(f.Causes), mostShown)] {
		if problems := s.describe(failures(cause)[0], document); len(problems) > 0 {
			where := strings.TrimPrefix(problems[0].Path, plainPointer(f.InstanceLocation))
			reasons = append(reasons, fmt.Sprintf("(%.120s)", strings.TrimSpace(where+" "+problems[0].Message)))
		}
	}
	return fmt.Sprintf("matches none of the %d alternatives: %s", len(f.Causes), strings.Join(reasons, " "))
}

func typeName(name string) string {
	return map[string]string{
		"null": "null", "boolean": "true or false", "integer": "a whole number", "number": "a number",
		"string": "a string", "array": "a list", "object": "an object",
	}[name]
}

// requirement says what a keyword asks of v. It returns "" if the library's own message is clear enough.
func requirement(sub *subschema, keyword string, v *jsondoc.Value) string {
	rule := sub.source.Get(keyword)
	bound := func(relation string) string {
		return fmt.Sprintf("must be %s %s, not %s", relation, show(rule), show(v))
	}
	size := func(unit string, actual int) string {
		relation := map[string]string{"min": "at least", "max": "at most"}[keyword[:3]]
		return fmt.Sprintf("must have %s %s, not %d", relation, quote.Count(whole(rule), unit), actual)
	}
	switch keyword {
	case "":
		return "is not allowed here; remove it"
	case "const":
		return "must be " + show(rule) + ", not " + show(v)
	case "enum":
		return "must be " + choices(rule.Items, show) + ", not " + show(v) + suggest(text(v), texts(rule), "")
	case "minimum":
		return bound("at least")
	case "maximum":
		return bound("at most")
	case "exclusiveMinimum":
		return bound("more than")
	case "exclusiveMaximum":
		return bound("less than")
	case "multipleOf":
		return bound("a multiple of")
	case "format":
		return bound("in the format")
	case "pattern":
		return bound("text that matches")
	case "minLength", "maxLength":
		return size("character", utf8.RuneCountInString(v.Text))
	case "minItems", "maxItems":
		return size("item", len(v.Items))
	case "minProperties", "maxProperties":
		return size("key", len(v.Members))
	case "minContains":
		return "must have at least " + quote.Count(max(whole(rule), 1), "item") + ` of the kind under "contains" in the schema`
	case "maxContains":
		return "must have at most " + quote.Count(whole(rule), "item") + ` of the kind under "contains" in the schema`
	case "not":
		return "must not match " + show(rule) + ` (under "not" in the schema)`
	default:
		return ""
	}
}
