package jsondoc

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v4"
)

// maxAliasBytes is about how much JSON all the aliases of a document may add to it.
const maxAliasBytes = 1 << 20

// yamlReader turns YAML nodes into values. Loading into nodes keeps literals and
// positions but skips the library's checks of keys and aliases, so they are here.
type yamlReader struct {
	reader
	anchors    map[*yaml.Node]subtree
	aliasBytes int
}

// subtree is a value with its size and its levels of nesting, aliases expanded.
type subtree struct {
	value         *Value
	bytes, height int
}

func readYAML(text []byte) (*Value, []Problem) {
	loader, err := yaml.NewLoader(bytes.NewReader(text))
	var document, second yaml.Node
	if err == nil {
		err = loader.Load(&document)
	}
	if errors.Is(err, io.EOF) || err == nil && len(document.Content) == 0 {
		return nil, problemAt(text, 0, "syntax", "the document is empty")
	}
	if err != nil {
		return nil, syntaxProblem(err)
	}
	r := yamlReader{anchors: map[*yaml.Node]subtree{}}
	switch err := loader.Load(&second); {
	case err == nil:
		r.fail(second.Line, second.Column, "syntax", `a second YAML document starts here; remove the "---" or give it a file of its own`)
	case !errors.Is(err, io.EOF):
		return nil, syntaxProblem(err)
	}
	return r.result(r.read(document.Content[0]).value)
}

func syntaxProblem(err error) []Problem {
	p := Problem{Severity: SeverityError, Code: "syntax", Line: 1, Column: 1, Message: err.Error()}
	if load, ok := errors.AsType[*yaml.LoadError](err); ok {
		p.Line, p.Column, p.Message = max(load.Mark.Line, 1), max(load.Mark.Column, 1), load.Message
		if load.ContextMsg != "" && load.ContextMark.Line > 0 {
			p.Message += fmt.Sprintf(" (%s that starts on line %d)", load.ContextMsg, load.ContextMark.Line)
		}
	}
	p.Message = "not valid YAML or JSON: " + p.Message
	return []Problem{p}
}

func (r *yamlReader) read(n *yaml.Node) subtree {
	t := subtree{value: &Value{Line: n.Line, Column: n.Column}, bytes: len(n.Value) + 2}
	switch {
	case r.stopped:
	case n.Kind == yaml.AliasNode:
		return r.alias(n)
	case n.Kind == yaml.ScalarNode:
		r.scalar(n, t.value)
	case !r.fits(n.Line, n.Column, 1):
	case n.Kind == yaml.SequenceNode:
		r.checkTag(n, "!!seq")
		t.value.Kind, t.height = Array, 1
		for i, child := range n.Content {
			r.enter("", i)
			t.value.Items = append(t.value.Items, t.add(r.read(child)))
			r.leave()
		}
	default:
		r.checkTag(n, "!!map")
		r.mapping(n, &t)
	}
	if n.Anchor != "" {
		r.anchors[n] = t
	}
	return t
}

func (t *subtree) add(child subtree) *Value {
	t.bytes += child.bytes
	t.height = max(t.height, child.height+1)
	return child.value
}

func (r *yamlReader) alias(n *yaml.Node) subtree {
	t, complete := r.anchors[n.Alias]
	if !complete {
		r.fail(n.Line, n.Column, "bad_alias", fmt.Sprintf("the alias %s is inside its own anchor; a value cannot contain itself", Quote(n.Value)))
		return subtree{value: &Value{}}
	}
	if r.aliasBytes += t.bytes; r.aliasBytes > maxAliasBytes {
		r.fail(n.Line, n.Column, "too_large", fmt.Sprintf("aliases expand to more than %d KiB; use fewer of them", maxAliasBytes>>10))
		r.stopped = true
	}
	r.fits(n.Line, n.Column, t.height)
	return t
}

func (r *yamlReader) mapping(n *yaml.Node, t *subtree) {
	t.value.Kind, t.height = Object, 1
	var members []Member
	mergeAt := -1
	for i := 0; i+1 < len(n.Content) && !r.stopped; i += 2 {
		key := n.Content[i]
		m := Member{Key: r.key(key), Line: key.Line, Column: key.Column}
		if key.Kind == yaml.ScalarNode && key.Value == "<<" && (key.Style == 0 || key.Tag == "!!merge" && key.Style == yaml.TaggedStyle) {
			mergeAt = len(members)
		}
		if key.Style == 0 && (strings.HasPrefix(m.Key, "//") || strings.HasPrefix(m.Key, "/*")) {
			r.fail(key.Line, key.Column, "syntax", wrongCommentMessage) // YAML would take it as part of the next key
		}
		r.enter(m.Key, -1)
		m.Value = t.add(r.read(n.Content[i+1]))
		r.leave()
		t.bytes += len(m.Key)
		members = append(members, m)
	}
	r.checkKeys(members)
	if mergeAt >= 0 && !r.stopped {
		members = r.merge(members, mergeAt)
	}
	t.value.Members = members
}

// key returns a key as it is spelt, so that `1:` and `"1":` are the same key.
func (r *yamlReader) key(n *yaml.Node) string {
	if n.Anchor != "" || n.Kind == yaml.AliasNode {
		r.read(n) // records the anchor, or charges for the alias
	}
	scalar := cmp.Or(n.Alias, n)
	if scalar.Kind != yaml.ScalarNode {
		r.fail(n.Line, n.Column, "syntax", "a key must be text, not a list or an object; quote text that has braces or brackets")
	}
	return scalar.Value
}

// merge replaces the merge key with the members that it brings. The object's
// own keys win, then those of earlier sources.
func (r *yamlReader) merge(members []Member, at int) []Member {
	mergeKey := members[at]
	sources := []*Value{mergeKey.Value}
	if mergeKey.Value.Kind == Array {
		sources = mergeKey.Value.Items
	}
	taken := make(map[string]bool, len(members))
	for i, m := range members {
		taken[m.Key] = i != at
	}
	merged := members[:at:at]
	for _, source := range sources {
		if source.Kind != Object {
			r.fail(mergeKey.Line, mergeKey.Column, "bad_alias", `"<<" merges an object or a list of objects, not `+source.Kind.String())
		}
		for _, m := range source.Members {
			if !taken[m.Key] {
				taken[m.Key] = true
				merged = append(merged, m)
			}
		}
	}
	return append(merged, members[at+1:]...)
}

func (r *yamlReader) checkTag(n *yaml.Node, fitting ...string) {
	if n.Style&yaml.TaggedStyle == 0 || slices.Contains(fitting, n.Tag) {
		return
	}
	r.fail(n.Line, n.Column, "syntax", fmt.Sprintf("the tag %s has no meaning here; remove it, or quote the text", Quote(n.Tag)))
}

// The number forms of the YAML 1.2 core schema.
var (
	decimalForm   = regexp.MustCompile(`^([-+]?)(?:([0-9]+)(?:\.([0-9]*))?|\.([0-9]+))([eE][-+]?[0-9]+)?$`)
	radixForm     = regexp.MustCompile(`^0(?:x[0-9a-fA-F]+|o[0-7]+)$`)
	nonFiniteForm = regexp.MustCompile(`^(?:[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))$`)
)

// scalar resolves by the YAML 1.2 core schema, in which yes, no, on and dates are strings.
func (r *yamlReader) scalar(n *yaml.Node, v *Value) {
	v.Kind, v.Text = String, n.Value
	tagged := n.Style&yaml.TaggedStyle != 0
	if tagged && n.Tag == "!!str" || !tagged && n.Style != 0 {
		return
	}
	switch n.Value {
	case "", "~", "null", "Null", "NULL":
		v.Kind, v.Text = Null, ""
		r.checkTag(n, "!!null")
	case "true", "True", "TRUE", "false", "False", "FALSE":
		v.Kind, v.Text, v.Bool = Bool, "", strings.EqualFold(n.Value, "true")
		r.checkTag(n, "!!bool")
	default:
		if r.number(n.Value, v); v.Kind == Number {
			r.checkTag(n, "!!int", "!!float")
		} else {
			r.checkTag(n)
		}
	}
}

// number makes v a number if text spells one.
func (r *yamlReader) number(text string, v *Value) {
	if nonFiniteForm.MatchString(text) {
		r.setNumber(v, text)
	} else if radixForm.MatchString(text) {
		whole, err := strconv.ParseUint(text, 0, 64)
		if err == nil {
			text = strconv.FormatUint(whole, 10)
		}
		r.setNumber(v, text)
	} else if parts := decimalForm.FindStringSubmatch(text); parts != nil {
		sign, whole, fraction, exponent := strings.TrimPrefix(parts[1], "+"), cmp.Or(parts[2], "0"), parts[3]+parts[4], parts[5]
		if len(whole) > 1 && whole[0] == '0' {
			r.fail(v.Line, v.Column, "syntax", Quote(text)+" could be octal, decimal or text; drop the leading zero, or quote it")
		}
		r.setNumber(v, sign+whole+strings.TrimSuffix("."+fraction, ".")+exponent)
	}
}
