package protocol

import (
	"bytes"
	"slices"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

// Rubric is what reviewers are asked, and what they must return.
type Rubric struct {
	InstructionsMD                        string
	ResponseSchema                        []byte // JSON, in authored order
	RationaleRequired, ConfidenceRequired bool
	MinCitations                          int

	schema         *schema // in Dialect2
	dialect1Schema func() *schema
}

// Check returns what keeps a response from meeting the response schema, sorted
// by path: at most jsondoc.MaxProblems, and nothing when it does meet it. A
// response that would take too long to check is refused as too_complex.
// A schema with a pattern that Dialect1 cannot read is always checked in Dialect2.
func (r *Rubric) Check(response *jsondoc.Value, dialect Dialect) []Problem {
	if response == nil {
		response = &jsondoc.Value{}
	}
	s := r.schema
	if dialect == Dialect1 {
		s = r.dialect1Schema()
	}
	return s.check(s.root, response, newBudget())
}

// equal ignores the order of a schema's keys, as a protocol's hash does.
func (r *Rubric) equal(other *Rubric) bool {
	canonical := func(text []byte) []byte {
		value, _ := jsondoc.ParseJSON(text) // it was parsed when the protocol was loaded
		return value.Canonical()
	}
	return r.InstructionsMD == other.InstructionsMD && r.RationaleRequired == other.RationaleRequired &&
		r.ConfidenceRequired == other.ConfidenceRequired && r.MinCitations == other.MinCitations &&
		(bytes.Equal(r.ResponseSchema, other.ResponseSchema) || bytes.Equal(canonical(r.ResponseSchema), canonical(other.ResponseSchema)))
}

// Fields returns the top-level properties that a response's schema declares, also under a
// condition, each once and in the order written.
func (r *Rubric) Fields() (names []string) {
	for _, sub := range r.schema.root.reachable(edge.describesSameValue) {
		for _, m := range members(sub.source.Get("properties")) {
			if !slices.Contains(names, m.Key) {
				names = append(names, m.Key)
			}
		}
	}
	return names
}

// Question returns the title of a top-level property, or else its name.
func (r *Rubric) Question(field string) string {
	for _, sub := range r.schema.root.reachable(edge.describesSameValue) {
		if declaration := sub.properties[field]; declaration != nil && text(declaration.source.Get("title")) != "" {
			return text(declaration.source.Get("title"))
		}
	}
	return field
}

// Choices returns the canonical JSON of the values that a response's schema lists for a top-level
// property, by enum or const.
func (r *Rubric) Choices(field string) (values []string) {
	for _, sub := range r.schema.root.conjuncts() {
		declaration := sub.properties[field]
		if declaration == nil {
			continue
		}
		for _, part := range declaration.reachable(edge.describesSameValue) {
			for _, value := range append(slices.Clone(items(part.source.Get("enum"))), part.source.Get("const")) {
				if value != nil {
					values = append(values, string(value.Canonical()))
				}
			}
		}
	}
	return values
}
