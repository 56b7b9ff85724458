package query

import (
	"context"
	"errors"
	"strings"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/protocol/template"
)

// Templates returns the templates as the API shows them.
func Templates() *v1.ListTemplatesResponse {
	response := new(v1.ListTemplatesResponse)
	for _, t := range template.All() {
		response.Templates = append(response.Templates, &v1.Template{Name: t.Name, Description: t.Description, DefaultSeats: convert[uint32](t.Seats)})
	}
	return response
}

// ListTemplates lists the templates.
func (s *Service) ListTemplates(ctx context.Context, _ *v1.ListTemplatesRequest) (*v1.ListTemplatesResponse, error) {
	if _, err := identity.Authorize(ctx, access.ListTemplates); err != nil {
		return nil, err
	}
	return Templates(), nil
}

// ExpandTemplate writes a template's document, and publishes nothing.
func (s *Service) ExpandTemplate(ctx context.Context, request *v1.ExpandTemplateRequest) (*v1.ExpandTemplateResponse, error) {
	if _, err := identity.Authorize(ctx, access.ExpandTemplate); err != nil {
		return nil, err
	}
	options := template.Options{
		Title: request.Title, Instructions: request.Instructions, Eligibility: request.Eligibility, Blind: request.Blind, Decisive: request.Decisive,
		OptionalRationale: request.OptionalRationale, Model: request.Model,
		Seats: convert[int](request.Seats), Accept: convert[int](request.Accept), Reject: convert[int](request.Reject),
	}
	if request.DeadlineHours != nil {
		options.DeadlineHours = new(int(*request.DeadlineHours))
	}
	if request.HoldMinutes != nil {
		options.HoldMinutes = new(int(*request.HoldMinutes))
	}
	source, err := template.Expand(request.Name, options, events.OrganizationID.OrNamed)
	if misfit, ok := errors.AsType[*template.OptionError](err); ok {
		var problems refusal.Problems
		problems.Add("invalid_value", "/"+misfit.Option, "%s", misfit.Message)
		return nil, problems.Refuse(refusal.InvalidRequest, "the template cannot be expanded")
	}
	return &v1.ExpandTemplateResponse{Source: source}, err
}

func convert[To, From int | uint32](numbers []From) []To {
	converted := make([]To, len(numbers))
	for i, n := range numbers {
		converted[i] = To(n)
	}
	return converted
}

// CountPools counts the people who could sit on each human node of a document.
func (s *Service) CountPools(ctx context.Context, request *v1.CountPoolsRequest) (*v1.CountPoolsResponse, error) {
	if _, err := identity.Authorize(ctx, access.CountPools); err != nil {
		return nil, err
	}
	document, _, err := catalog.Validate(request.Source, "the protocol cannot be run")
	if err != nil {
		return nil, err
	}
	subject := &ev.Subject{CampaignId: request.CampaignId, SubmitterUserId: request.SubmitterUserId, OrganizationId: request.OrganizationId}
	if err := s.Identity.ResolveParties(ctx, subject); err != nil {
		return nil, err
	}
	response := new(v1.CountPoolsResponse)
	err = s.Repository.Directory.Current(ctx, func(dir *directory.State) error {
		response.Pools = aggregate.NewPlan("", document).CountPools(dir, subject)
		if unknown := refusal.As(aggregate.CheckParties(dir, subject)); unknown != nil {
			problems := refusal.Problems(unknown.Problems)
			for i := range problems {
				problems[i].Path = strings.TrimPrefix(problems[i].Path, "/subject")
			}
			return problems.Refuse(refusal.InvalidRequest, "the pools were not counted")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return response, nil
}
