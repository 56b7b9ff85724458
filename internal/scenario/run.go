package scenario

import (
	"cmp"
	"fmt"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

// A run is one scenario being played.
type run struct {
	failures
	*world
	readProtocol func(path string) ([]byte, error)
}

// Run plays a scenario and returns what went wrong, or nothing. readProtocol is
// given the path that the file names, if it names one.
func Run(source []byte, readProtocol func(path string) ([]byte, error)) []string {
	if len(source) > MaxBytes {
		return []string{fmt.Sprintf("the file is over the limit of %d bytes (1 MiB)", MaxBytes)}
	}
	root, problems := jsondoc.Parse(source)
	r := &run{readProtocol: readProtocol}
	for _, problem := range problems {
		r.failures = append(r.failures, problem.String())
	}
	if root == nil || !r.object(root, "a scenario", "name", "protocol", "campaign_reviewers", "organizations", "subject", "steps", "votes", "cases", "expect") {
		return r.failures
	}
	r.text(root, "name")
	if root.Get("protocol") == nil {
		r.add(root, "protocol is required: a path relative to this file, or the document itself")
		return r.failures
	}
	document := r.protocol(root.Get("protocol"))
	if document == nil {
		return r.failures
	}
	plan := aggregate.NewPlan("scenario", document)
	if root.Get("votes") != nil || root.Get("cases") != nil {
		r.cases(root, plan)
		return r.failures
	}
	r.world = newWorld(plan)
	r.start(root)
	for _, step := range r.items(root.Get("steps"), "steps") {
		if len(r.failures) > 0 {
			return r.failures // the steps after a failed one would only give misleading failures
		}
		r.step(step)
	}
	if len(r.failures) == 0 {
		r.expect(root.Get("expect"))
	}
	return r.failures
}

func (r *run) protocol(given *jsondoc.Value) *protocol.Protocol {
	source := given.JSON()
	if given.Is(jsondoc.String) {
		var err error
		if source, err = r.readProtocol(given.Text); err != nil {
			r.add(given, "the protocol could not be read: %v", err)
			return nil
		}
	}
	document, problems := protocol.Validate(source)
	for _, problem := range problems {
		switch {
		case problem.Severity != jsondoc.SeverityError:
		case given.Is(jsondoc.String):
			r.add(given, "the protocol is invalid: %s:%s", given.Text, problem)
		default:
			r.add(given.Find(problem.Path), "the protocol is invalid: %s: %s", problem.Path, problem.Message)
		}
	}
	return document
}

func (r *run) start(root *jsondoc.Value) {
	r.enrol(campaign, root.Get("campaign_reviewers"))
	for _, organization := range r.members(root.Get("organizations"), "organizations") {
		r.enrol(organizationID(organization.Key), organization.Value)
	}
	given := root.Get("subject")
	r.object(given, "subject", "submitter", "organization")
	plan := r.process.Plan
	subject := &ev.Subject{
		Id: "subject", Title: "The subject", Kind: plan.SubjectKind, CampaignId: campaign,
		SubmitterUserId: r.text(given, "submitter"), OrganizationId: organizationID(r.text(given, "organization")),
	}
	subject.NoSubmitter = subject.SubmitterUserId == ""
	if err := r.do(r.prepared(plan, aggregate.Start{Subject: subject})); err != nil {
		r.add(cmp.Or(given, root), "the process could not start: %v", err)
	}
}

// organizationID keeps an organization that is called "campaign" apart from the campaign.
func organizationID(name string) string {
	if name == campaign {
		return "organization " + name
	}
	return name
}

func (r *run) enrol(group string, people *jsondoc.Value) {
	for _, person := range r.items(people, "a list of people") {
		if r.is(person, jsondoc.String, "a person's name") {
			r.belongs[membership{group, person.Text}] = true
		}
	}
}
