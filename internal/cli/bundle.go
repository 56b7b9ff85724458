package cli

import (
	"cmp"
	"fmt"
	"strings"

	eventsv1 "github.com/assize/assize/gen/assize/events/v1"
	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/console"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/quote"
)

// printAssignment shows a reviewer their assignment, with its bundle and their answer if it has them.
func (a *app) printAssignment(processID string, assignment *assizev1.Assignment, bundle *assizev1.Bundle) {
	subject := bundle.GetSubject()
	a.out.Fields(
		"Process", processID,
		"Assignment", assignment.GetId(),
		"Seat", joinNonEmpty(", ", fmt.Sprintf("%d of the node %s", assignment.GetSeat(), assignment.GetNodeId()), bundle.GetNodeTitle()),
		"Status", joinNonEmpty(", ", events.Word(assignment.GetStatus()), holdLeft(assignment), assignment.GetDeclineReason()),
		"Protocol", bundle.GetProtocolTitle(),
		"Purpose", bundle.GetPurpose(),
		"Subject", subject.GetTitle(),
		"Submitter", joinNonEmpty(", ", subject.GetSubmitterName(), subject.GetSubmitterUserId()),
		"Organization", joinNonEmpty(", ", subject.GetOrganizationName(), subject.GetOrganizationId()),
		"Withheld", strings.Join(bundle.GetHidden(), ", "))
	if bundle != nil {
		printBundle(a.out, bundle)
	}
	if answer := assignment.GetAnswer(); answer != nil {
		a.out.Section("Your answer", answerText(inline(answer.GetResponse()), answer.GetRationaleMd(), answer.Confidence, answer.GetCitations()))
	}
	if isHeld(assignment) {
		a.notes.Blank()
		words := []string{"review", "submit", processID, assignment.GetId(), "--response", "FIELD: VALUE"}
		if bundle.GetRubric().GetRationaleRequired() {
			words = append(words, "--rationale", "TEXT")
		}
		a.hint("Answer", words...)
	}
}

func printBundle(out *console.Console, bundle *assizev1.Bundle) {
	subject, rubric := bundle.GetSubject(), bundle.GetRubric()
	out.Section("Subject", subject.GetBodyMd())
	for _, field := range subject.GetFields() {
		out.Section(field.GetName(), field.GetText())
	}
	out.Section("Attempt notes", subject.GetAttemptNotes())
	out.Section("Prior scores", indented(inline(subject.GetPriorScores())))
	out.Section("Stage evidence", indented(inline(subject.GetStageEvidence())))
	for _, m := range bundle.GetMaterials() {
		out.Section("Material "+m.GetKey(), joinNonEmpty("\n",
			joinNonEmpty(", ", m.GetKind(), textIf(m.GetRequired(), "required"), m.GetMediaType(), quote.Count(m.GetSize(), "byte")),
			"Cite as: "+m.GetUri(), textIf(m.GetUrl() != "", "Read at: "+m.GetUrl()), textIf(m.GetUrl() == "", "Save with: engine material get "+m.GetUri())))
	}
	for _, r := range bundle.GetReports() {
		out.Section(fmt.Sprintf("Report from %s, seat %d", r.GetNodeId(), r.GetSeat())+textIf(r.GetAudited(), " (under audit)"),
			cmp.Or(answerText(inline(r.GetResponse()), r.GetRationaleMd(), r.Confidence, r.GetCitations()), "(nothing that you may see)"))
	}
	for _, result := range bundle.GetResults() {
		out.Section("Result of "+result.GetNodeId()+textIf(result.GetAudited(), " (under audit)"), joinNonEmpty(", on ", events.Word(result.GetOutcome()), result.GetAggregate()))
	}
	out.Section("Instructions", rubric.GetInstructionsMd())
	out.Section("Response schema", indented(rubric.GetResponseSchemaJson()))
	out.Section("Also required", joinNonEmpty("\n",
		textIf(rubric.GetRationaleRequired(), "a rationale (--rationale)"),
		textIf(rubric.GetConfidenceRequired(), "a confidence from 0 to 1 (--confidence)"),
		textIf(rubric.GetMinCitations() > 0, "at least "+quote.Count(rubric.GetMinCitations(), "citation")+" (--cite)"),
		textIf(rubric.GetAssistanceRequired(), "declared assistance (--assistance)")))
	var allowed []string
	for _, agent := range rubric.GetAllowedAssistance() {
		allowed = append(allowed, joinNonEmpty(" ", agent.GetProvider()+"/"+agent.GetModel(), inline(agent.GetConfig())))
	}
	out.Section("Allowed assistance", joinNonEmpty("\n", allowed...))
}

func answerText(response, rationale string, confidence *float64, citations []*eventsv1.Citation) string {
	lines := []string{response}
	if confidence != nil {
		lines = append(lines, fmt.Sprint("Confidence: ", *confidence))
	}
	for _, citation := range citations {
		lines = append(lines, "Cites: "+joinNonEmpty(", ", citation.GetUri(), citation.GetLocator(), textIf(citation.GetQuote() != "", `"`+citation.GetQuote()+`"`)))
	}
	return joinNonEmpty("\n", append(lines, rationale)...)
}
