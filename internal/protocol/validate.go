package protocol

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/assize/assize/internal/protocol/jsondoc"
	"github.com/assize/assize/schemas"
)

// maxNodes and maxSeats repeat the document's schema, for the code that runs without it.
const (
	maxNodes = 16
	maxSeats = 25
)

var loadDocumentSchema = sync.OnceValue(func() *schema {
	source, problems := jsondoc.ParseJSON([]byte(schemas.ReviewProtocol))
	if source == nil {
		panic(fmt.Sprint("the embedded schema does not parse: ", problems))
	}
	s, problems := readOutline(source, Dialect2).compile()
	if s == nil {
		panic(fmt.Sprint("the embedded schema does not compile: ", problems))
	}
	s.commented = true
	return s
})

// Validate reads a YAML or JSON document, or a Record, and returns its problems in source
// order, at most jsondoc.MaxProblems of them. The protocol is nil exactly when
// one of them is an error. Response schemas are read in Dialect2.
func Validate(source []byte) (*Protocol, []Problem) {
	doc, problems := readDocument(source, jsondoc.Parse)
	if doc == nil {
		return nil, problems
	}
	if isRecord(doc) {
		return validateRecord(doc)
	}
	return validateDocument(doc)
}

func validateDocument(doc *jsondoc.Value) (*Protocol, []Problem) {
	v := validator{doc: doc, budget: newBudget()}
	v.checkShape()
	if len(v.problems) < jsondoc.MaxProblems && len(items(doc.Get("nodes"))) <= maxNodes {
		v.link()
		v.checkRules()
	}
	problems := v.finish(doc, byPosition)
	if v.failed {
		return nil, problems
	}
	return v.protocol, problems
}

// Load compiles the JSON of a stored protocol. It does not validate again, so
// that a stored document still runs after the rules become stricter. It refuses
// only what could not be run in bounded time and without panicking.
func Load(documentJSON []byte) (*Protocol, error) {
	doc, problems := readDocument(documentJSON, jsondoc.ParseJSON)
	if doc != nil {
		v := validator{doc: doc}
		if count := len(items(doc.Get("nodes"))); count > maxNodes {
			v.fail("invalid_value", "/nodes", "must have at most %d items, not %d", maxNodes, count)
		} else {
			v.link()
			v.checkRunnable()
		}
		if !v.failed {
			return v.protocol, nil
		}
		problems = v.finish(doc, byPosition)
	}
	first := slices.IndexFunc(problems, func(p Problem) bool { return p.Severity == jsondoc.SeverityError })
	return nil, fmt.Errorf("the stored protocol cannot be run: %s", problems[first])
}

func readDocument(source []byte, parse func([]byte) (*jsondoc.Value, []Problem)) (*jsondoc.Value, []Problem) {
	size, form := len(source), ""
	if size <= MaxDocumentBytes {
		doc, problems := parse(source)
		if size, form = max(len(doc.JSON()), len(doc.Canonical())), ", as JSON with aliases and numbers written out,"; size <= MaxDocumentBytes {
			return doc, problems
		}
	}
	return nil, []Problem{{Severity: jsondoc.SeverityError, Code: "too_large", Line: 1, Column: 1, Message: fmt.Sprintf(
		"the document%s is over the limit of %d bytes (256 KiB); move long instructions into a skill", form, MaxDocumentBytes)}}
}

// validator applies the schema and the static rules to one document.
type validator struct {
	report
	doc       *jsondoc.Value
	protocol  *Protocol
	budget    *budget  // shared by all predicate values
	malformed []string // the paths that fail the document's schema
}

// checkShape applies the document's schema, and keeps one problem for each path.
func (v *validator) checkShape() {
	s := loadDocumentSchema()
	for _, p := range s.check(s.root, v.doc, newBudget()) {
		if slices.Contains(v.malformed, p.Path) {
			continue
		}
		if p.Path == "/$schema" {
			p.Message = `"$schema" is not part of the language; in YAML, use the comment "# yaml-language-server: $schema=..."`
		}
		v.add(p)
		v.malformed = append(v.malformed, p.Path)
	}
}

// wellFormed reports whether the document's schema found no problem at any of the
// paths, below them or above them. The static rules skip what is malformed, so
// that one mistake is reported once.
func (v *validator) wellFormed(paths ...string) bool {
	within := func(inner, outer string) bool { return strings.HasPrefix(inner+"/", outer+"/") }
	for _, path := range paths {
		if slices.ContainsFunc(v.malformed, func(bad string) bool { return within(bad, path) || within(path, bad) }) {
			return false
		}
	}
	return true
}

// at returns the JSON Pointer of a place within the node.
func (n *Node) at(rest string) string { return "/nodes/" + strconv.Itoa(n.Index) + rest }

// link compiles the document, its graph and its response schemas.
func (v *validator) link() {
	v.protocol = compile(v.doc)
	v.linkGraph()
	subschemas := 0
	for _, n := range v.protocol.Nodes {
		path := n.at("/rubric/response_schema")
		if n.Review == nil || !v.wellFormed(path) {
			continue
		}
		source := v.doc.Find(n.at("")).Get("rubric").Get("response_schema")
		if source == nil {
			v.fail("missing_key", path, "a review node needs a response schema")
			continue
		}
		o := readOutline(source, Dialect2)
		if subschemas += len(o.all); subschemas > maxDocumentSubschemas {
			v.fail("schema_limit", path, "the response schemas have more than %d subschemas together; simplify them", maxDocumentSubschemas)
			return
		}
		s, problems := o.compile()
		n.Review.Rubric.schema, n.Review.Rubric.dialect1Schema = s, inDialect1(s)
		for _, p := range problems {
			p.Path = path + p.Path
			v.add(p)
		}
	}
}

// checkRunnable replaces the document's schema when a stored protocol is loaded.
// It checks only what the engine's loops and arithmetic rely on.
func (v *validator) checkRunnable() {
	require := func(holds bool, path string) {
		if !holds {
			v.fail("invalid_value", path, "is missing or out of range")
		}
	}
	require(text(v.doc.Get("version")) == "tfp.review/v0.1", "/version")
	require(v.protocol.Deadline > 0, "/policy/assignment_timeout_hours")
	for _, n := range v.protocol.Nodes {
		require(n.ID != "", n.at("/id"))
		require(n.Review != nil || n.Reduce != nil, n.at("/type"))
		require(n.When == nil || slices.Contains([]Outcome{Accept, Reject, Unresolved}, n.When.Outcome), n.at("/when/outcome"))
		require(len(n.Dependencies) <= maxNodes, n.at(""))
		if r := n.Review; r != nil {
			rules := []Rule{AnyParticipant, OrganizationMembers, CampaignReviewers, NamedUsers}
			require(r.Count >= 1 && r.Count <= maxSeats, n.at("/reviewers/count"))
			require(len(r.Allowed) > 0 || slices.Contains(rules, r.Eligibility.Rule), n.at("/reviewers"))
		}
		if r := n.Reduce; r != nil {
			counts := r.Op == KOfN && r.Accept.K > 0 && r.Reject.K > 0
			compares := r.Op == Threshold && r.AcceptGTE != nil && r.RejectLT != nil && slices.Contains([]string{Mean, Median, Min, Max}, r.Aggregate)
			require(counts || compares || r.Op == Coalesce, n.at("/config"))
		}
	}
}
