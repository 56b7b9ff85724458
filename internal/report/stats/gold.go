package stats

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

// maxUnknownLabels is how many of the labels that no answer could equal are listed.
const maxUnknownLabels = 20

// Gold compares the answers under one protocol with the right ones, one process at a time.
type Gold struct {
	// Unlabelled counts the processes that had no label.
	Unlabelled uint64

	plan     *aggregate.Plan
	fields   []*reading
	meanings map[string]string
	raters   numbering[rater]
	values   numbering[string]
	// labels are as typed, and labelled counts the processes that have each.
	labels   numbering[string]
	labelled map[uint32]uint32
	cells    map[goldCell]uint32
}

// A goldCell is one answer on subjects with one label, by the numbers of each part.
type goldCell struct{ rater, field, label, value uint32 }

// NewGold returns an empty Gold. meanings says what some labels stand for.
func NewGold(plan *aggregate.Plan, meanings map[string]string) *Gold {
	g := &Gold{plan: plan, fields: fieldsOf(plan), meanings: map[string]string{}, labelled: map[uint32]uint32{}, cells: map[goldCell]uint32{}}
	for label, meaning := range meanings {
		g.meanings[spelling(label)] = meaning
	}
	return g
}

// spelling normalizes a text. It removes differences in case, in the surrounding space, and in how a
// number is written.
func spelling(text string) string {
	text = strings.ToLower(strings.TrimSpace(text))
	if number, ok := numberIn(text); ok {
		return number
	}
	return text
}

func numberIn(text string) (canonical string, ok bool) {
	value, problems := jsondoc.ParseJSON([]byte(text))
	if len(problems) > 0 || value.Kind != jsondoc.Number {
		return "", false
	}
	return string(value.Canonical()), true
}

// Add counts a current process. An answer that a person gave with a model's help counts for both.
func (g *Gold) Add(ballot aggregate.Ballot, label string) {
	if label = strings.TrimSpace(label); label == "" {
		g.Unlabelled++
		return
	}
	if len(label) > maxValueBytes {
		label = plain(shorten(quote(label)))
	}
	cell := goldCell{label: g.labels.of(label)}
	g.labelled[cell.label]++
	for field, read := range g.fields {
		for _, vote := range ballot.Votes {
			if vote.Assignment.NodeId != read.nodeID {
				continue
			}
			cell.field, cell.value = uint32(field), g.values.of(shorten(vote.Values[read.place]))
			for _, by := range []rater{{userID: vote.Assignment.UserId}, {provider: vote.Model.Provider, model: vote.Model.Model}} {
				if by.userID != "" || by.model != "" {
					cell.rater = g.raters.of(by)
					g.cells[cell]++
				}
			}
		}
	}
}

// Empty reports whether no process had a label.
func (g *Gold) Empty() bool { return len(g.labelled) == 0 }

// A truth is what a label says of one field: the right value or, failing that, the right side.
type truth struct {
	value string
	side  protocol.Outcome
}

// truths returns what each label says of a field, by its number. A label that says nothing is left out.
func (g *Gold) truths(field int) map[uint32]truth {
	read := g.fields[field]
	reducer := read.reducer.Reduce
	possible := slices.Concat(g.plan.Node(read.nodeID).Review.Rubric.Choices(read.field), reducer.Accept.Values, reducer.Reject.Values)
	for cell := range g.cells {
		if int(cell.field) == field {
			possible = append(possible, g.values.values[cell.value])
		}
	}
	slices.Sort(possible)
	exactly, loosely := map[string]string{}, map[string]string{}
	for _, value := range slices.Compact(possible) {
		exactly[plain(value)], loosely[spelling(plain(value))] = value, value
	}
	if loosely["true"] == "true" || loosely["false"] == "false" {
		loosely["true"], loosely["false"] = "true", "false"
	}
	truths := map[uint32]truth{}
	for number, label := range g.labels.values {
		label = cmp.Or(g.meanings[spelling(label)], label)
		side := protocol.Outcome(spelling(label))
		if value := cmp.Or(exactly[label], loosely[spelling(label)]); value != "" {
			truths[uint32(number)] = truth{value: value}
		} else if value, ok := numberIn(label); ok && read.metric == interval {
			truths[uint32(number)] = truth{value: value}
		} else if side == protocol.Accept || side == protocol.Reject {
			truths[uint32(number)] = truth{side: side}
		}
	}
	return truths
}

// Accuracy returns the accuracy of each rater on each field, and the commonest labels that no answer
// could equal.
//
// An abstention is an answer that counts for neither side, unless it is a score that is compared with
// a score, or a value that some label gives as right.
func (g *Gold) Accuracy(names Names) (shown []*v1.Accuracy, unknown map[string]uint32) {
	truths, right := make([]map[uint32]truth, len(g.fields)), make([]map[string]bool, len(g.fields))
	unused := maps.Clone(g.labelled)
	for field := range g.fields {
		truths[field], right[field] = g.truths(field), map[string]bool{}
		for label, t := range truths[field] {
			right[field][t.value] = true
			delete(unused, label)
		}
	}
	type key struct {
		rater
		field string
	}
	type score struct {
		answers, correct, abstained uint32
		table                       Confusion
	}
	scores := map[key]*score{}
	for cell, count := range g.cells {
		t, known := truths[cell.field][cell.label]
		if !known {
			continue
		}
		read, value := g.fields[cell.field], g.values.values[cell.value]
		of, lean := entry(scores, key{g.raters.values[cell.rater], read.field}), read.reducer.Reduce.Lean(value)
		switch of.answers += count; {
		case value == t.value || lean == t.side:
			of.correct += count
		case lean == protocol.Unresolved && !right[cell.field][value] && (read.metric == nominal || t.side != ""):
			of.abstained += count
		}
		if of.table == nil {
			of.table = Confusion{}
		}
		of.table[[2]string{cmp.Or(t.value, quote(string(t.side))), value}] += count
	}
	for _, k := range slices.SortedFunc(maps.Keys(scores), func(a, b key) int {
		return cmp.Or(names.compare(a.rater, b.rater), cmp.Compare(a.field, b.field))
	}) {
		of := scores[k]
		shown = append(shown, &v1.Accuracy{
			UserId: k.userID, Name: names.of(k.rater), Field: k.field, Answers: &of.answers, Correct: &of.correct, Abstained: &of.abstained, Confusion: of.table.cells(),
			Accuracy: (&rate{uint64(of.correct), uint64(of.answers)}).show().Value, AccuracyWhenAnswered: (&rate{uint64(of.correct), uint64(of.answers - of.abstained)}).show().Value,
		})
	}
	commonest, unknown := slices.SortedFunc(maps.Keys(unused), func(a, b uint32) int { return cmp.Or(cmp.Compare(unused[b], unused[a]), cmp.Compare(a, b)) }), map[string]uint32{}
	for _, label := range commonest[:min(len(commonest), maxUnknownLabels)] {
		unknown[g.labels.values[label]] = unused[label]
	}
	return shown, unknown
}
