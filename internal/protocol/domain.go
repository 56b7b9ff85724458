package protocol

import (
	"math/big"
	"slices"
	"strings"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

// maxListedIntegers is the widest range of integers that a Domain spells out.
const maxListedIntegers = 1000

// messageCost is charged for each problem that a trial response has. It may have
// many, because it holds one field and lacks the other required ones.
const messageCost = 4 * visitCost

// A Domain is what one field of a review node's responses can hold. If both
// lists are empty, the schema does not let that be worked out.
type Domain struct {
	Node     *Node
	Field    string
	Reducers []*Node // those that read the field, as in Protocol.Order

	// All is every value, if there are few enough to list.
	All []Value
	// Landmarks is set if only types and bounds limit the field. It has the values
	// at and around every bound, cut-off and predicate, and one in each gap between them.
	Landmarks []Value
}

// A Value is one answer. In a list, numbers come first and ascend.
type Value struct {
	JSON   string   // canonical
	Number *big.Rat // nil for a string or a boolean
}

// Domains returns the domain of each field that reducers read. It may do
// a quarter of the work that checking one response may do.
func (p *Protocol) Domains() []*Domain {
	var domains []*Domain
	for _, n := range p.Order {
		if n.Reduce == nil || n.Reduce.Op == Coalesce {
			continue
		}
		input := p.Node(n.Reduce.Inputs[0])
		i := slices.IndexFunc(domains, func(d *Domain) bool { return d.Node == input && d.Field == n.Reduce.Field })
		if i < 0 {
			i, domains = len(domains), append(domains, &Domain{Node: input, Field: n.Reduce.Field})
		}
		domains[i].Reducers = append(domains[i].Reducers, n)
	}
	work := &budget{left: maxCheckCost / 4}
	for _, d := range domains {
		d.findValues(work)
	}
	return domains
}

func (d *Domain) findValues(work *budget) {
	var parts []*subschema
	for _, sub := range d.Node.Review.Rubric.schema.root.conjuncts() {
		if sub.uses("if anyOf oneOf not dependentSchemas enum const") {
			return // the field may depend on the others
		}
		if declaration := sub.properties[d.Field]; declaration != nil {
			parts = append(parts, declaration.conjuncts()...)
		}
		if sub.uses("patternProperties") || sub.properties[d.Field] == nil && sub.uses("additionalProperties unevaluatedProperties") {
			return
		}
	}
	if listed, closed := listedValues(parts); closed {
		d.All = d.allowed(listed, work)
		return
	}
	var low, high *big.Rat
	var bounds []*big.Rat
	integer, plain := false, true
	for _, sub := range parts {
		integer = integer || slices.Equal(texts(sub.source.Get("type")), []string{"integer"})
		plain = plain && !sub.uses("if anyOf oneOf not multipleOf pattern format minLength maxLength")
		for _, keyword := range []string{"minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum"} {
			switch bound, lower := exact(sub.source.Get(keyword)), strings.HasSuffix(keyword, "inimum"); {
			case bound == nil:
			case lower && (low == nil || bound.Cmp(low) > 0):
				low = bound
			case !lower && (high == nil || bound.Cmp(high) < 0):
				high = bound
			}
		}
	}
	for _, bound := range []*big.Rat{low, high} {
		if bound != nil {
			bounds = append(bounds, bound)
		}
	}
	if plain {
		d.Landmarks = d.allowed(d.landmarks(bounds), work)
	}
	if !integer || len(bounds) < 2 || new(big.Rat).Sub(high, low).Cmp(big.NewRat(maxListedIntegers, 1)) > 0 {
		return
	}
	if last := len(d.Landmarks) - 1; last >= 0 { // the schema accepts both ends, and so every integer between them
		for n := d.Landmarks[0].Number; n.Cmp(d.Landmarks[last].Number) <= 0; n = floorPlus(n, 1) {
			d.All = append(d.All, Value{Decimal(n), n})
		}
		return
	}
	var listed []string
	for n := floorPlus(low, 0); n.Cmp(high) <= 0; n = floorPlus(n, 1) {
		listed = append(listed, Decimal(n))
	}
	d.All = d.allowed(listed, work)
}

// listedValues returns the values that the subschemas list with enum, const or
// type boolean. If closed is true, no other value can be valid.
func listedValues(parts []*subschema) (listed []string, closed bool) {
	for _, sub := range parts {
		values := items(sub.source.Get("enum"))
		if value := sub.source.Get("const"); value != nil {
			values = []*jsondoc.Value{value}
		}
		for _, value := range values {
			listed = append(listed, string(value.Canonical()))
		}
		if len(listed) > 0 {
			return listed, true
		}
		if slices.Equal(texts(sub.source.Get("type")), []string{"boolean"}) {
			return []string{"false", "true"}, true
		}
		for _, keyword := range []string{"anyOf", "oneOf"} {
			closed = sub.uses(keyword)
			for _, e := range sub.edges {
				if closed && e.keyword == keyword {
					var branch []string
					branch, closed = listedValues(e.to.conjuncts())
					listed = append(listed, branch...)
				}
			}
			if closed {
				return listed, true
			}
			listed = nil
		}
	}
	return nil, false
}

func floorPlus(n *big.Rat, offset int64) *big.Rat {
	floor := new(big.Int).Div(n.Num(), n.Denom())
	return new(big.Rat).SetInt(floor.Add(floor, big.NewInt(offset)))
}

// landmarks returns candidates of every type, including some that the schema refuses.
func (d *Domain) landmarks(points []*big.Rat) []string {
	listed, longest := []string{"false", "true"}, 0
	points = append(points, new(big.Rat))
	for _, n := range d.Reducers {
		if n.Reduce.Op == Threshold {
			points = append(points, n.Reduce.AcceptGTE, n.Reduce.RejectLT)
		}
		for _, value := range slices.Concat(n.Reduce.Accept.Values, n.Reduce.Reject.Values) {
			if number, ok := new(big.Rat).SetString(value); ok {
				points = append(points, number)
			}
			listed, longest = append(listed, value), max(longest, len(value))
		}
	}
	if len(points) > maxListedIntegers {
		return nil
	}
	slices.SortFunc(points, (*big.Rat).Cmp)
	for i, point := range points {
		middle := new(big.Rat).Add(point, points[max(i-1, 0)])
		for _, n := range []*big.Rat{point, middle.Quo(middle, big.NewRat(2, 1)), floorPlus(point, -1), floorPlus(point, 0), floorPlus(point, 1)} {
			listed = append(listed, Decimal(n))
		}
	}
	return append(listed, `"`+strings.Repeat("x", longest)+`"`) // a string that no predicate names
}

// allowed returns the candidates that the schema accepts, or nil if one of them could not be checked.
func (d *Domain) allowed(candidates []string, work *budget) []Value {
	s, path := d.Node.Review.Rubric.schema, jsondoc.Child("", d.Field)
	var numbers, others []Value
	slices.Sort(candidates)
	for _, candidate := range slices.Compact(candidates) {
		value, _ := jsondoc.ParseJSON([]byte(candidate))
		if value == nil || work.left < 0 {
			return nil
		}
		problems := s.check(s.root, &jsondoc.Value{Kind: jsondoc.Object, Members: []jsondoc.Member{{Key: d.Field, Value: value}}}, work)
		work.left -= int64(len(problems)) * messageCost
		switch number := exact(value); {
		case work.left < 0 || len(problems) >= jsondoc.MaxProblems:
			return nil
		case slices.ContainsFunc(problems, func(p Problem) bool { return p.Path == path }):
		case number != nil:
			numbers = append(numbers, Value{string(value.Canonical()), number})
		default:
			others = append(others, Value{JSON: candidate})
		}
	}
	slices.SortFunc(numbers, func(a, b Value) int { return a.Number.Cmp(b.Number) })
	return append(numbers, others...)
}
