package protocol

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

// schemaURL is the only address that the schema library is ever given.
const schemaURL = "assize://schema"

// schema is a JSON Schema that is safe to run on anyone's input. The library
// decides what is valid. The subschemas are used to bound its work and to explain its errors.
type schema struct {
	root          *subschema
	byLibraryPath map[string]*subschema
	compiler      *jsonschema.Compiler // used only while a protocol is being validated
	// commented means that a subschema's $comment is the message for its failures.
	commented bool
	// dependsOnDialect means that Dialect2 reads a pattern or a format of this schema differently from Dialect1.
	dependsOnDialect bool
}

// compile returns nil if the schema has errors. Problems have no positions yet,
// and their paths are within the schema.
func (o *outline) compile() (*schema, []Problem) {
	if !o.failed {
		o.checkKeywords()
	}
	if o.failed {
		return nil, o.problems
	}
	s := &schema{root: o.root, byLibraryPath: make(map[string]*subschema, len(o.all)), compiler: jsonschema.NewCompiler(), dependsOnDialect: o.dependsOnDialect}
	for _, sub := range o.all {
		s.byLibraryPath[sub.libraryPath] = sub
	}
	s.compiler.Draft = jsonschema.Draft2020
	s.compiler.AssertFormat = true
	s.compiler.LoadURL = func(string) (io.ReadCloser, error) { return nil, errors.New("a schema is never loaded from outside") }
	s.compiler.Formats = libraryFormats(o.dialect)
	s.compiler.RegisterExtension(distinctKeyword, nil, distinctItems{})
	err := s.compiler.AddResource(schemaURL, bytes.NewReader(o.root.sanitized.JSON()))
	if err == nil {
		err = s.prepare(s.root)
	}
	for i := 0; i < len(o.all) && err == nil; i++ {
		err = s.installPatterns(o.all[i])
	}
	if err != nil {
		o.invalid("", err)
		return nil, o.problems
	}
	return s, o.problems
}

// checkKeywords applies the meta-schema to one subschema at a time. The library
// would do it in one go, but each of its failures costs the square of its depth.
func (o *outline) checkKeywords() {
	meta := jsonschema.MustCompile(draft2020) // built into the library
	for _, sub := range o.all {
		keywords := map[string]any{}
		for _, m := range sub.sanitized.Members {
			if s := keywordShapes[m.Key]; s == plainData || s == countData {
				keywords[m.Key] = native(m.Value)
			}
		}
		if err := meta.Validate(keywords); err != nil {
			if o.invalid(sub.path, err); len(o.problems) >= jsondoc.MaxProblems {
				return
			}
		}
	}
}

// prepare makes sub ready to be given to check.
func (s *schema) prepare(sub *subschema) (err error) {
	if sub.compiled == nil {
		sub.compiled, err = s.compiler.Compile(libraryURL(sub.libraryPath))
	}
	return err
}

// installPatterns puts the translated patterns of sub into the library's compiled
// form of it, because the library has no option for another syntax of patterns.
func (s *schema) installPatterns(sub *subschema) error {
	hasTranslatedKey := slices.ContainsFunc(sub.edges, func(e edge) bool { return e.pattern.translated })
	if !sub.pattern.translated && !hasTranslatedKey {
		return nil
	}
	if err := s.prepare(sub); err != nil {
		return err
	}
	sub.compiled.Pattern = sub.pattern.Regexp
	sub.compiled.PatternProperties = map[*regexp.Regexp]*jsonschema.Schema{}
	for _, e := range sub.edges {
		if e.keyword != "patternProperties" {
			continue
		}
		if err := s.prepare(e.to); err != nil {
			return err
		}
		sub.compiled.PatternProperties[e.pattern.Regexp] = e.to.compiled
	}
	return nil
}

// check returns the problems of value under sub, sorted by path.
func (s *schema) check(sub *subschema, value *jsondoc.Value, b *budget) []Problem {
	var r report
	if !b.charge(sub, value, 1, 0) {
		r.fail("too_complex", "", "checking this against the schema would take too long; shorten its lists and texts, or simplify the schema")
	} else if err := sub.compiled.Validate(native(value)); err != nil {
		r.problems = s.explain(err, value)
	}
	return r.finish(value, byPath)
}

// libraryURL addresses a subschema as the library spells it: percent-encoded.
func libraryURL(pointer string) string {
	tokens := strings.Split(pointer, "/")
	for i, token := range tokens {
		tokens[i] = url.PathEscape(token)
	}
	return schemaURL + "#" + strings.Join(tokens, "/")
}

// plainPointer undoes the library's percent-encoding.
func plainPointer(encoded string) string {
	if plain, err := url.PathUnescape(encoded); err == nil {
		return plain
	}
	return encoded
}

// native converts a value for the library, with every number in its canonical spelling.
func native(v *jsondoc.Value) any {
	switch v.Kind {
	case jsondoc.Bool:
		return v.Bool
	case jsondoc.Number:
		return json.Number(v.Canonical())
	case jsondoc.String:
		return v.Text
	case jsondoc.Array:
		list := make([]any, len(v.Items))
		for i, item := range v.Items {
			list[i] = native(item)
		}
		return list
	case jsondoc.Object:
		object := make(map[string]any, len(v.Members))
		for _, m := range v.Members {
			object[m.Key] = native(m.Value)
		}
		return object
	default:
		return nil
	}
}

// distinctKeyword replaces uniqueItems, which the library checks in
// quadratic time when items differ only in sign or in nesting.
const distinctKeyword = "distinctItems"

// distinctItems is the library extension behind distinctKeyword.
type distinctItems struct{}

// Compile implements jsonschema.ExtCompiler.
func (d distinctItems) Compile(_ jsonschema.CompilerContext, keywords map[string]any) (jsonschema.ExtSchema, error) {
	var extension jsonschema.ExtSchema
	if keywords[distinctKeyword] != nil {
		extension = d
	}
	return extension, nil
}

// Validate implements jsonschema.ExtSchema.
func (distinctItems) Validate(ctx jsonschema.ValidationContext, value any) error {
	list, _ := value.([]any)
	first := make(map[string]int, len(list))
	for i, item := range list {
		key, err := json.Marshal(item) // sorts keys, and numbers are already canonical
		if err != nil {
			return ctx.Error(distinctKeyword, "item %d cannot be compared: %v", i, err)
		}
		if j, seen := first[string(key)]; seen {
			return ctx.Error(distinctKeyword, "items %d and %d are the same; remove one", j, i)
		}
		first[string(key)] = i
	}
	return nil
}
