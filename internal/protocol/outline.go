package protocol

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v5"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

// The limits of response schemas. They apply to stored documents too, so
// they may be raised but never lowered.
const (
	maxSubschemas         = 10_000  // once references are expanded
	maxDocumentSubschemas = 20_000  // as written, in all of a document's response schemas
	maxSchemaDepth        = 32      // subschemas inside one another, once references are expanded
	maxSchemaPathBytes    = 1024    // the JSON Pointer of a subschema
	maxPatternSize        = 100_000 // all patterns together, once repeats are expanded
)

const draft2020 = "https://json-schema.org/draft/2020-12/schema"

// shape is what a keyword holds.
type shape int

const (
	plainData shape = iota
	countData
	oneSchema
	schemaList
	schemaMap
)

var keywordShapes = func() map[string]shape {
	shapes := map[string]shape{}
	for s, keywords := range map[shape]string{
		plainData: `$schema $id $ref $anchor $comment type enum const multipleOf maximum exclusiveMaximum minimum
			exclusiveMinimum pattern uniqueItems required dependentRequired format contentEncoding contentMediaType
			title description default deprecated readOnly writeOnly examples`,
		countData:  "maxLength minLength maxItems minItems maxContains minContains maxProperties minProperties",
		oneSchema:  "not if then else items contains additionalProperties propertyNames unevaluatedItems unevaluatedProperties contentSchema",
		schemaList: "allOf anyOf oneOf prefixItems",
		schemaMap:  "properties patternProperties dependentSchemas $defs definitions",
	} {
		for keyword := range strings.FieldsSeq(keywords) {
			shapes[keyword] = s
		}
	}
	return shapes
}()

var (
	keywordNames = slices.Sorted(maps.Keys(keywordShapes))
	formatNames  = slices.Sorted(maps.Keys(jsonschema.Formats))
)

// subschema is one schema within a schema, with its references resolved.
type subschema struct {
	path   string // a JSON Pointer into the author's schema
	source *jsondoc.Value
	// sanitized is what the library compiles: the known keywords, without any
	// subschema, reference or pattern. schema.go adds those to the compiled form.
	sanitized *jsondoc.Value
	compiled  *jsonschema.Schema

	edges      []edge // in authored order, with "$ref" last; not "properties"
	properties map[string]*subschema
	pattern    pattern // of the "pattern" keyword
	fixedCost  int     // the part of a check's cost that does not depend on the value

	count, height int // once references are expanded; count is -1 while being measured
}

// edge leads from a subschema to one that it holds or refers to.
type edge struct {
	keyword string
	index   int     // in a schemaList
	key     string  // in a schemaMap
	pattern pattern // under patternProperties
	to      *subschema
}

// uses reports whether sub has any of the keywords, which are separated by spaces.
func (sub *subschema) uses(keywords string) bool {
	return slices.ContainsFunc(strings.Fields(keywords), func(keyword string) bool { return sub.source.Get(keyword) != nil })
}

// conjuncts returns sub and every subschema that always applies with it.
func (sub *subschema) conjuncts() []*subschema {
	return sub.reachable(func(e edge) bool { return e.keyword == "$ref" || e.keyword == "allOf" })
}

// reachable returns sub and every subschema that the followed edges lead to.
func (sub *subschema) reachable(follow func(edge) bool) []*subschema {
	all, seen := []*subschema{sub}, map[*subschema]bool{}
	for i := 0; i < len(all); i++ {
		for _, e := range all[i].edges {
			if follow(e) && !seen[e.to] {
				all, seen[e.to] = append(all, e.to), true
			}
		}
	}
	return all
}

// describesSameValue reports whether an edge leads to a subschema that describes the same value,
// always or under a condition.
func (e edge) describesSameValue() bool {
	return slices.Contains([]string{"$ref", "allOf", "anyOf", "oneOf", "then", "else", "dependentSchemas"}, e.keyword)
}

// outline reads the structure of a schema, and refuses whatever would make the
// library load, panic, loop or run out of memory.
type outline struct {
	report
	root        *subschema
	rootID      string // the root's $id, without an empty fragment
	all         []*subschema
	byPath      map[string]*subschema
	anchors     map[string]*subschema
	patternSize int
	tooLarge    bool

	dialect          Dialect
	dependsOnDialect bool // see schema
}

func readOutline(source *jsondoc.Value, dialect Dialect) *outline {
	o := &outline{dialect: dialect, byPath: map[string]*subschema{}, anchors: map[string]*subschema{}}
	o.root, o.rootID = o.read(source, ""), strings.TrimSuffix(text(source.Get("$id")), "#")
	for _, sub := range o.all {
		if !o.tooLarge {
			o.link(sub)
		}
	}
	for _, sub := range o.all {
		o.measure(sub, 1)
	}
	return o
}

func (o *outline) overLimit(path, format string, limit int) {
	if !o.tooLarge {
		o.fail("schema_limit", path, format, limit)
	}
	o.tooLarge = true
}

const tooManySubschemas = "the schema has more than %d subschemas once its references are expanded; simplify it"

func (o *outline) read(source *jsondoc.Value, path string) *subschema {
	sub := &subschema{path: path, source: source, sanitized: source}
	switch {
	case len(o.all) == maxSubschemas:
		o.overLimit("", tooManySubschemas, maxSubschemas)
	case len(path) > maxSchemaPathBytes:
		o.overLimit("", "the path to a subschema is longer than %d bytes; shorten the property names", maxSchemaPathBytes)
	}
	if o.tooLarge {
		return sub
	}
	o.all, o.byPath[path] = append(o.all, sub), sub
	if source.Kind != jsondoc.Object {
		if source.Kind != jsondoc.Bool {
			o.fail("invalid_schema", path, "a schema is an object such as {type: string}, or true or false, not %s", source.Kind)
		}
		return sub
	}
	sub.sanitized = &jsondoc.Value{Kind: jsondoc.Object}
	for _, m := range source.Members {
		if m.Value = o.keyword(sub, m.Key, m.Value); m.Value != nil {
			sub.sanitized.Members = append(sub.sanitized.Members, m)
		}
	}
	sub.fixedCost = fixedCost(source) + sub.pattern.addedBytes
	return sub
}

// keyword returns the value that the library gets for a keyword, or nil for none.
func (o *outline) keyword(sub *subschema, keyword string, v *jsondoc.Value) *jsondoc.Value {
	path := jsondoc.Child(sub.path, keyword)
	s, known := keywordShapes[keyword]
	switch {
	case keyword == "$dynamicRef" || keyword == "$recursiveRef":
		o.fail("schema_reference", path, "dynamic references are not supported; use $ref to a schema under $defs")
		return nil
	case !known:
		advice := "; remove it"
		if len(o.problems) < jsondoc.MaxProblems {
			advice = suggest(keyword, keywordNames, advice)
		}
		o.warn("unknown_keyword", path, "%s is not a keyword that is checked, so it has no effect%s", jsondoc.Quote(keyword), advice)
		return nil
	case s == plainData:
		return o.data(sub, keyword, path, v)
	case s == countData && whole(v) == largestWhole: // the library overflows on more than an int
		return &jsondoc.Value{Kind: jsondoc.Number, Text: strconv.Itoa(largestWhole)}
	case s == oneSchema:
		sub.edges = append(sub.edges, edge{keyword: keyword, to: o.read(v, path)})
		return nil
	case s == schemaList && len(v.Items) > 0:
		for i, item := range v.Items {
			sub.edges = append(sub.edges, edge{keyword: keyword, index: i, to: o.read(item, path+"/"+strconv.Itoa(i))})
		}
		return nil
	case s == schemaMap && v.Kind == jsondoc.Object:
		o.named(sub, keyword, path, v)
		return nil
	default:
		return v // the library's meta-schema judges it
	}
}

// named reads the subschemas of a keyword that holds them by name.
func (o *outline) named(sub *subschema, keyword, path string, v *jsondoc.Value) {
	edges := make([]edge, len(v.Members))
	for i, m := range v.Members {
		edges[i] = edge{keyword: keyword, key: m.Key}
		if keyword == "patternProperties" {
			edges[i].pattern = o.readPattern(jsondoc.Child(path, m.Key), m.Key)
		}
	}
	for i, m := range v.Members {
		edges[i].to = o.read(m.Value, jsondoc.Child(path, m.Key))
	}
	switch keyword {
	case "properties":
		sub.properties = make(map[string]*subschema, len(edges))
		for _, e := range edges {
			sub.properties[e.key] = e.to
		}
	case "$defs", "definitions": // reached only by reference
	default:
		sub.edges = append(sub.edges, edges...)
	}
}

// data checks a keyword that holds no subschema. It returns the value that the
// library gets, or nil for none.
func (o *outline) data(sub *subschema, keyword, path string, v *jsondoc.Value) *jsondoc.Value {
	switch {
	case keyword == "$schema":
		if strings.TrimSuffix(text(v), "#") != draft2020 {
			o.fail("invalid_schema", path, "only draft 2020-12 is supported; remove $schema or set it to %s", draft2020)
		}
		return nil
	case keyword == "enum" && v.Kind == jsondoc.Array && len(v.Items) == 0:
		o.fail("empty_enum", path, "no value can match an empty enum; list the allowed values")
	case keyword == "uniqueItems" && v.Bool:
		sub.sanitized.Members = append(sub.sanitized.Members, jsondoc.Member{Key: distinctKeyword, Value: v})
		return nil
	case keyword == "required" || keyword == "type":
		return cutAfterNesting(v)
	case keyword == "dependentRequired" && v.Kind == jsondoc.Object:
		lists := &jsondoc.Value{Kind: jsondoc.Object}
		for _, m := range v.Members {
			lists.Members = append(lists.Members, jsondoc.Member{Key: m.Key, Value: cutAfterNesting(m.Value)})
		}
		return lists
	case v.Kind != jsondoc.String: // the rest are strings, or left to the meta-schema
	case keyword == "$id":
		if sub.path != "" {
			o.fail("schema_reference", path, "$id is supported only at the top of the schema; use $anchor, or refer by path")
		}
		return nil
	case keyword == "$ref":
		return nil // link resolves it
	case keyword == "$anchor":
		if o.anchors[v.Text] != nil {
			o.fail("schema_reference", path, "the anchor %s is used twice; rename one", show(v))
		}
		o.anchors[v.Text] = sub
	case keyword == "pattern":
		sub.pattern = o.readPattern(path, v.Text)
		return nil
	case keyword == "format" && dialect2Formats[v.Text] != nil:
		o.dependsOnDialect = true
	case keyword == "format" && jsonschema.Formats[v.Text] == nil:
		o.warn("unknown_format", path, "%s is not a known format, so it is not checked%s", show(v), suggest(v.Text, formatNames, "; use a pattern instead"))
	}
	return v
}

// cutAfterNesting ends a list of names at its first list or object, which is enough for the
// meta-schema to refuse it. The library takes quadratic time to compare many of those.
func cutAfterNesting(names *jsondoc.Value) *jsondoc.Value {
	i := slices.IndexFunc(names.Items, func(name *jsondoc.Value) bool { return name.Is(jsondoc.Array) || name.Is(jsondoc.Object) })
	if i < 0 {
		return names
	}
	return &jsondoc.Value{Kind: jsondoc.Array, Items: names.Items[:i+1]}
}

// link resolves the $ref of sub, if it has one.
func (o *outline) link(sub *subschema) {
	ref := sub.source.Get("$ref")
	if !ref.Is(jsondoc.String) {
		return
	}
	base, fragment, _ := strings.Cut(ref.Text, "#")
	if base != "" && base != o.rootID {
		o.fail("schema_reference", sub.path+"/$ref", `%s is outside this schema, and nothing is loaded from a file or URL; copy it under $defs and refer to "#/$defs/name"`, show(ref))
		return
	}
	target := o.byPath[plainPointer(fragment)]
	if target == nil {
		target = o.anchors[fragment]
	}
	if target == nil {
		o.fail("schema_reference", sub.path+"/$ref", "%s names no subschema; define it under $defs", show(ref))
		return
	}
	sub.edges = append(sub.edges, edge{keyword: "$ref", to: target})
}

// measure finds the expanded size of sub without expanding it, and refuses recursion.
func (o *outline) measure(sub *subschema, depth int) {
	const tooDeep = "subschemas nest more than %d deep once references are expanded; flatten the schema"
	if depth+max(sub.height-1, 0) > maxSchemaDepth {
		o.overLimit(sub.path, tooDeep, maxSchemaDepth)
	}
	if sub.count != 0 || o.tooLarge {
		return
	}
	sub.count = -1
	count, height := 1, 1
	visit := func(child *subschema) {
		if child.count < 0 {
			o.fail("schema_reference", sub.path, "this schema contains itself through $ref, and recursion is not supported; write out each level")
			return
		}
		o.measure(child, depth+1)
		count, height = count+child.count, max(height, child.height+1)
	}
	for _, m := range members(sub.source.Get("properties")) {
		visit(sub.properties[m.Key])
	}
	for _, e := range sub.edges {
		visit(e.to)
	}
	sub.count, sub.height = count, height
	if count > maxSubschemas {
		o.overLimit("", tooManySubschemas, maxSubschemas)
	}
}
