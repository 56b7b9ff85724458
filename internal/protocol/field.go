package protocol

import (
	"math/big"
	"slices"
	"strconv"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

// kinds is a set of JSON types.
type kinds uint8

const (
	anyKind     kinds = 1<<(jsondoc.Object+1) - 1
	numberKind  kinds = 1 << jsondoc.Number
	scalarKinds       = numberKind | 1<<jsondoc.String | 1<<jsondoc.Bool
)

var kindsOfType = map[string]kinds{
	"null": 1 << jsondoc.Null, "boolean": 1 << jsondoc.Bool, "integer": numberKind, "number": numberKind,
	"string": 1 << jsondoc.String, "array": 1 << jsondoc.Array, "object": 1 << jsondoc.Object,
}

// kinds returns the types that sub's type, enum and const leave possible.
func (sub *subschema) kinds(known map[*subschema]kinds) kinds {
	if k, ok := known[sub]; ok {
		return k
	}
	if sub.source.Kind == jsondoc.Bool && !sub.source.Bool {
		return 0
	}
	possible, unions := anyKind, map[string]kinds{}
	for _, name := range texts(sub.source.Get("type")) {
		unions["type"] |= kindsOfType[name]
	}
	for _, value := range items(sub.source.Get("enum")) {
		unions["enum"] |= 1 << value.Kind
	}
	if value := sub.source.Get("const"); value != nil {
		possible &= 1 << value.Kind
	}
	for _, e := range sub.edges {
		switch e.keyword {
		case "$ref", "allOf":
			possible &= e.to.kinds(known)
		case "anyOf", "oneOf":
			unions[e.keyword] |= e.to.kinds(known)
		}
	}
	for _, union := range unions {
		possible &= union
	}
	known[sub] = possible
	return possible
}

// checkField checks that every valid response gives the reducer a value that it can use.
func (v *validator) checkField(n, input *Node) {
	r, s, path := n.Reduce, input.Review.Rubric.schema, n.at("/config/field")
	var declarations []*subschema
	var names []string
	required, possible, known := false, anyKind, map[*subschema]kinds{}
	for _, sub := range s.root.conjuncts() {
		required = required || slices.Contains(texts(sub.source.Get("required")), r.Field)
		for _, m := range members(sub.source.Get("properties")) {
			names = append(names, m.Key)
		}
		if declaration := sub.properties[r.Field]; declaration != nil {
			declarations = append(declarations, declaration)
			possible &= declaration.kinds(known)
		}
	}
	field, node := jsondoc.Quote(r.Field), jsondoc.Quote(input.ID)
	switch {
	case len(declarations) == 0:
		v.fail("unknown_field", path, "the response schema of %s has no top-level property %s%s", node, field, suggest(r.Field, names, "; add it to properties and required"))
		return
	case !required:
		v.fail("optional_field", path, "a response could leave %s out; add it to required in the response schema of %s", field, node)
	}
	switch {
	case possible == 0:
		v.fail("field_type", path, "no value fits %s in the response schema of %s; make its type, enum and const agree", field, node)
	case r.Op == Threshold && possible != numberKind:
		v.fail("field_type", path, "threshold needs %s to be a number and never null; give it type number or integer in the response schema of %s", field, node)
	case possible&^scalarKinds != 0:
		v.fail("field_type", path, "k_of_n needs %s to be a string, number or boolean and never null; give it such a type or enum in the response schema of %s", field, node)
	case r.Op == Threshold:
		v.checkRange(n, declarations)
	default:
		v.checkPredicate(n.at("/config/accept/predicate"), field, s, declarations)
		v.checkPredicate(n.at("/config/reject/predicate"), field, s, declarations)
	}
}

// checkPredicate refuses the values that no response could have.
func (v *validator) checkPredicate(predicate, field string, s *schema, declarations []*subschema) {
	if !v.wellFormed(predicate) {
		return
	}
	operand := v.doc.Find(predicate).Get("value")
	for i, value := range oneOrMany(operand) {
		path := predicate + "/value"
		if operand.Kind == jsondoc.Array {
			path += "/" + strconv.Itoa(i)
		}
		for _, sub := range declarations {
			if v.budget.left < 0 || v.failed && len(v.problems) >= jsondoc.MaxProblems {
				return
			}
			if problems := s.check(sub, value, v.budget); v.budget.left < 0 {
				v.fail(problems[0].Code, path, "%s", problems[0].Message)
			} else if len(problems) > 0 {
				v.fail("impossible_value", path, "no response can match this: %s %s", field, problems[0].Message)
			}
		}
	}
}

// checkRange warns of a cut-off that the field's own bounds put out of reach.
func (v *validator) checkRange(n *Node, declarations []*subschema) {
	r := n.Reduce
	if r.AcceptGTE == nil || r.RejectLT == nil {
		return
	}
	var neverAccepts, neverRejects bool
	seen := map[*subschema]bool{}
	for _, declaration := range declarations {
		for _, sub := range declaration.conjuncts() {
			if seen[sub] {
				continue
			}
			seen[sub] = true
			low, high := sub.bounds()
			open := exact(sub.source.Get("exclusiveMaximum"))
			neverAccepts = neverAccepts || high != nil && high.Cmp(r.AcceptGTE) < 0 || open != nil && open.Cmp(r.AcceptGTE) <= 0
			neverRejects = neverRejects || low != nil && low.Cmp(r.RejectLT) >= 0
		}
	}
	if neverAccepts {
		v.warn("impossible_outcome", n.at("/config/accept_gte"), "accept can never happen, because %s is always below %s; lower accept_gte", jsondoc.Quote(r.Field), Decimal(r.AcceptGTE))
	}
	if neverRejects {
		v.warn("impossible_outcome", n.at("/config/reject_lt"), "reject can never happen, because %s is never below %s; raise reject_lt", jsondoc.Quote(r.Field), Decimal(r.RejectLT))
	}
}

// bounds returns numbers that no value of sub is below or above, or nil where it states none.
func (sub *subschema) bounds() (low, high *big.Rat) {
	var listed []*big.Rat
	for _, value := range items(sub.source.Get("enum")) {
		if number := exact(value); number != nil {
			listed = append(listed, number)
		}
	}
	if len(listed) > 0 {
		return slices.MinFunc(listed, (*big.Rat).Cmp), slices.MaxFunc(listed, (*big.Rat).Cmp)
	}
	if low = exact(sub.source.Get("minimum")); low == nil {
		low = exact(sub.source.Get("exclusiveMinimum"))
	}
	return low, exact(sub.source.Get("maximum"))
}
