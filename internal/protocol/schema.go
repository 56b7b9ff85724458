package protocol

import (
	"encoding/json"
	"errors"
	"io"
	"net/url"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

// schemaURL is the only address that the schema library is ever given.
const schemaURL = "assize://schema"

// schema is a JSON Schema that is safe to run on anyone's input. The library
// decides what is valid. The subschemas are used to bound its work and to explain its errors.
type schema struct {
	root   *subschema
	byPath map[string]*subschema
	// commented means that a subschema's $comment is the message for its failures.
	commented bool
	// dependsOnDialect means that Dialect2 reads a pattern or a format of this schema differently from Dialect1.
	dependsOnDialect bool
}

// compile returns nil if the schema has errors. Problems have no positions yet,
// and their paths are within the schema.
//
// The library compiles each subschema on its own, and connect joins the results.
// Given a whole schema, it would search all subschemas once for each of them.
func (o *outline) compile() (*schema, []Problem) {
	if o.failed {
		return nil, o.problems
	}
	formats, byKeywords := libraryFormats(o.dialect), map[string]*jsonschema.Schema{}
	for _, sub := range o.all {
		keywords := string(sub.sanitized.JSON())
		if byKeywords[keywords] == nil {
			compiled, err := compileKeywords(keywords, formats)
			if err != nil {
				if o.invalid(sub.path, err); len(o.problems) >= jsondoc.MaxProblems {
					break
				}
				continue
			}
			byKeywords[keywords] = compiled
		}
		sub.compiled = new(*byKeywords[keywords])
	}
	if o.failed {
		return nil, o.problems
	}
	for _, sub := range o.all {
		sub.connect()
	}
	return &schema{root: o.root, byPath: o.byPath, dependsOnDialect: o.dependsOnDialect}, o.problems
}

// compileKeywords checks the JSON of one sanitized subschema against the meta-schema, and compiles it.
func compileKeywords(keywords string, formats map[string]func(value any) bool) (*jsonschema.Schema, error) {
	compiler := jsonschema.NewCompiler()
	compiler.Draft, compiler.AssertFormat, compiler.Formats = jsonschema.Draft2020, true, formats
	compiler.LoadURL = func(string) (io.ReadCloser, error) { return nil, errors.New("a schema is never loaded from outside") }
	compiler.RegisterExtension(distinctKeyword, nil, distinctItems{})
	if err := compiler.AddResource(schemaURL, strings.NewReader(keywords)); err != nil {
		return nil, err
	}
	return compiler.Compile(schemaURL)
}

// connect gives the compiled form of sub its location, its patterns and its subschemas.
func (sub *subschema) connect() {
	c := sub.compiled
	c.Location, c.Pattern = libraryURL(sub.path), sub.pattern.Regexp
	for key, property := range sub.properties {
		put(&c.Properties, key, property.compiled)
	}
	for _, e := range sub.edges {
		switch to := e.to.compiled; e.keyword {
		case "$ref":
			c.Ref = to
		case "not":
			c.Not = to
		case "if":
			c.If = to
		case "then":
			c.Then = to
		case "else":
			c.Else = to
		case "allOf":
			c.AllOf = append(c.AllOf, to)
		case "anyOf":
			c.AnyOf = append(c.AnyOf, to)
		case "oneOf":
			c.OneOf = append(c.OneOf, to)
		case "prefixItems":
			c.PrefixItems = append(c.PrefixItems, to)
		case "items":
			c.Items2020 = to
		case "contains":
			c.Contains = to
		case "unevaluatedItems":
			c.UnevaluatedItems = to
		case "propertyNames":
			c.PropertyNames = to
		case "patternProperties":
			put(&c.PatternProperties, e.pattern.Regexp, to)
		case "dependentSchemas":
			put(&c.DependentSchemas, e.key, to)
		case "additionalProperties":
			if c.AdditionalProperties = to; to.Always != nil {
				c.AdditionalProperties = *to.Always // the library then reports all unknown keys as one failure
			}
		case "unevaluatedProperties":
			c.UnevaluatedProperties = to
		case "contentSchema": // an annotation, which is never checked
		}
	}
}

// put adds an entry to a map, which it makes if it is nil.
func put[Key comparable](schemas *map[Key]*jsonschema.Schema, key Key, value *jsonschema.Schema) {
	if *schemas == nil {
		*schemas = map[Key]*jsonschema.Schema{}
	}
	(*schemas)[key] = value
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
