package web

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/web/form"
)

// otherDraft is a draft that was saved elsewhere, and that the page has not shown in its form.
type otherDraft struct {
	ByAgent  bool
	Revision string
	Typed    []form.Entry
}

// A form holds a draft's revision as its writer, a dot and its number. Each opened page is a writer.
func newRevision() string { return rand.Text() + ".1" }

func revisionText(revision *v1.DraftRevision) string {
	return fmt.Sprintf("%s.%d", revision.GetWriter(), revision.GetNumber())
}

func parseRevision(text string) *v1.DraftRevision {
	dot := max(0, strings.LastIndex(text, "."))
	number, _ := strconv.ParseUint(strings.TrimPrefix(text[dot:], "."), 10, 32) // a malformed revision matches no draft
	return &v1.DraftRevision{Writer: strings.ToValidUTF8(text[:dot], ""), Number: uint32(number)}
}

// readable returns the entries of a draft, which may be nil, to show without a form.
func (v *review) readable(draft *v1.Draft) []form.Entry {
	values, typed := form.Stored(draft)
	if !typed {
		values = form.Spread(&v1.Bundle{Rubric: &v1.Rubric{ResponseSchemaJson: v.schema()}, Materials: v.Bundle.GetMaterials()}, draft)
	}
	return form.Readable(v.schema(), values)
}

// Earlier returns what the reviewer typed that the form may not hold: the text that an agent's draft replaced,
// or that was written before a retry, which can have another rubric.
func (v *review) Earlier() []form.Entry {
	typed := v.Draft.GetReplacedForm()
	if v.Draft.GetFromProcessId() != "" {
		typed = cmp.Or(v.Draft.Form, typed)
	}
	values, _ := form.Stored(&v1.Draft{Form: typed})
	return form.Readable(v.schema(), values)
}

// save stores a form as the caller's draft, unless that would replace one which the page has not shown.
// It returns the problems that would keep the draft from being submitted.
func (s *site) save(r *http.Request, v *review, filled *form.Form) ([]*v1.Problem, error) {
	v.Seen = cmp.Or(r.PostFormValue("overwrite"), r.PostFormValue("seen"))
	draft := filled.Draft()
	draft.Revision = parseRevision(cmp.Or(r.PostFormValue("revision"), newRevision()))
	v.Revision = revisionText(&v1.DraftRevision{Writer: draft.Revision.Writer, Number: draft.Revision.Number + 1})
	saved, err := s.write.SaveDraft(r.Context(), &v1.SaveDraftRequest{
		ProcessId: v.Assignment.ProcessId, AssignmentId: v.Assignment.Id, Draft: draft, Replaces: parseRevision(v.Seen),
	})
	if errors.Is(err, refusal.DraftChanged) {
		current, failure := s.assignment(r)
		if failure != nil {
			return nil, failure
		}
		_, typed := form.Stored(current.Draft)
		v.Other = &otherDraft{ByAgent: !typed, Revision: revisionText(current.Draft.GetRevision()), Typed: v.readable(current.Draft)}
	}
	if v.Saved = err == nil; v.Saved {
		draft.ReplacedForm, v.Draft = v.Draft.GetReplacedForm(), draft
	}
	return saved.GetProblems(), err
}
