package protocol

import "github.com/assize/assize/internal/protocol/jsondoc"

// The schema library cannot be interrupted, so its work is estimated first, from
// the schema and the value alone: the verdict is the same on every machine. A
// unit is roughly the cost of copying a byte. Stored responses are checked again
// by audits, so a later release may lower an estimate or raise maxCheckCost, but
// never the reverse.
const (
	visitCost    = 1024 // applying one subschema to one value
	entryCost    = 64   // looking at one key or item
	numberCost   = 1024 // comparing two numbers exactly
	patternCost  = 4    // one part of a pattern against one byte
	maxCheckCost = 512 << 20
)

// budget is the work that a check may still do.
type budget struct{ left int64 }

func newBudget() *budget { return &budget{left: maxCheckCost} }

// fixedCost is what a subschema costs whatever the value: its keywords that are
// scanned, compared or copied into a failure.
func fixedCost(source *jsondoc.Value) int {
	cost := visitCost + entryCost*len(members(source.Get("properties")))
	for _, keyword := range []string{"enum", "const", "required", "pattern"} {
		cost += readCost(source.Get(keyword))
	}
	for _, m := range members(source.Get("dependentRequired")) {
		cost += entryCost + readCost(m.Value) + len(m.Value.Items)*(visitCost+len(m.Key))
	}
	return cost
}

// readCost is the cost of comparing the whole of v with another value.
func readCost(v *jsondoc.Value) int {
	if v == nil {
		return 0
	}
	cost := entryCost + len(v.Text)
	if v.Kind == jsondoc.Number {
		cost = numberCost
	}
	for _, item := range v.Items {
		cost += readCost(item)
	}
	for _, m := range v.Members {
		cost += len(m.Key) + readCost(m.Value)
	}
	return cost
}

func (b *budget) spend(count, each int) bool {
	b.left -= int64(count) * int64(each)
	return b.left >= 0
}

// charge subtracts the cost of applying sub to v, and reports whether the budget
// covered it. It assumes that every branch is taken and every keyword fails. The
// library copies a failure's location once for each level of depth.
func (b *budget) charge(sub *subschema, v *jsondoc.Value, depth, pathBytes int) bool {
	pathBytes += len("/properties")
	b.spend(1, sub.fixedCost+len(sub.path)+depth*pathBytes)
	b.spend(len(v.Text), 1+patternCost*sub.pattern.size)
	b.spend(len(v.Items)+len(v.Members), entryCost)
	if sub.source.Kind == jsondoc.Bool {
		return b.spend(1, visitCost)
	}
	if sub.sanitized.Get("format") != nil {
		b.spend(len(v.Text), entryCost)
	}
	if v.Kind == jsondoc.Array && sub.sanitized.Get(distinctKeyword) != nil {
		b.spend(1, readCost(v))
	}
	for _, m := range v.Members {
		b.spend(1, len(m.Key))
		if child := sub.properties[m.Key]; child != nil && !b.charge(child, m.Value, depth+1, pathBytes+len(m.Key)) {
			return false
		}
	}
	for _, e := range sub.edges {
		if b.left < 0 {
			break
		}
		b.chargeEdge(sub, e, v, depth+1, pathBytes)
	}
	return b.left >= 0
}

func (b *budget) chargeEdge(from *subschema, e edge, v *jsondoc.Value, depth, pathBytes int) {
	b.spend(1, entryCost)
	switch e.keyword {
	case "prefixItems":
		if e.index < len(v.Items) {
			b.charge(e.to, v.Items[e.index], depth, pathBytes)
		}
	case "items", "contains", "unevaluatedItems":
		for _, item := range v.Items {
			if !b.charge(e.to, item, depth, pathBytes) {
				return
			}
		}
	case "patternProperties", "additionalProperties", "unevaluatedProperties", "propertyNames":
		for _, m := range v.Members {
			value := m.Value
			switch {
			case !b.spend(len(m.Key)+1, patternCost*e.pattern.size):
				return
			case e.keyword == "propertyNames":
				value = &jsondoc.Value{Kind: jsondoc.String, Text: m.Key}
			case e.pattern.Regexp == nil && from.properties[m.Key] != nil, e.pattern.Regexp != nil && !e.pattern.MatchString(m.Key):
				continue
			}
			b.charge(e.to, value, depth, pathBytes+len(m.Key)+e.pattern.size+e.pattern.addedBytes)
		}
	default:
		b.charge(e.to, v, depth, pathBytes)
	}
}
