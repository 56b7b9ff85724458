package web

import (
	"context"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/protocol"
)

// organizer is what every page for auditors and platforms knows of its reader, and of the names of things.
type organizer struct {
	// ListURL is where the reader finds processes, and ProcessURL starts the address of one.
	ListURL, ProcessURL           string
	Audits, MayCorrect, MayManage bool
	Protocols                     []*v1.Protocol
	// Titles names protocols by id, in a way that tells their versions apart.
	Titles map[string]string
	// Groups names campaigns and organizations by id.
	Groups    map[string]string
	Campaigns []string

	caller access.Caller
}

func (s *site) organizer(ctx context.Context) (o organizer, err error) {
	if o.caller, err = identity.CallerOf(ctx); err != nil {
		return o, err
	}
	o.Audits, o.MayCorrect, o.MayManage = o.caller.May(access.AuditPages) == nil, o.caller.May(access.RetryProcess) == nil, o.caller.May(access.DeactivateUser) == nil
	if o.ListURL, o.ProcessURL = "/progress/processes", "/progress/processes/"; o.Audits {
		o.ListURL, o.ProcessURL = "/audit", "/audit/processes/"
	}
	for request := (&v1.ListProtocolsRequest{IncludeYanked: true, PageSize: 1000}); ; {
		listed, err := s.read.ListProtocols(ctx, request)
		if err != nil {
			return o, err
		}
		o.Protocols = append(o.Protocols, listed.Protocols...)
		if request.PageToken = listed.NextPageToken; request.PageToken == "" {
			break
		}
	}
	o.Titles = protocolTitles(o.Protocols)
	o.Groups, o.Campaigns, err = s.read.GroupNames(ctx)
	return o, err
}

// protocolTitles adds each protocol's slug to its title, and its id too if two publishers have that slug.
func protocolTitles(protocols []*v1.Protocol) map[string]string {
	titles, uses := map[string]string{}, map[string]int{}
	for _, one := range protocols {
		uses[one.Slug]++
	}
	for _, one := range protocols {
		version := one.Slug
		if uses[one.Slug] > 1 {
			version += ", " + one.Id
		}
		titles[one.Id] = one.Title + " (" + version + ")"
	}
	return titles
}

// tab returns the entry of the navigation under which the reader finds processes.
func (o organizer) tab() string {
	if o.Audits {
		return "audit"
	}
	return "progress"
}

func (s *site) protocol(ctx context.Context, id string) (*protocol.Protocol, error) {
	got, err := s.read.GetProtocol(ctx, &v1.GetProtocolRequest{ProtocolId: id})
	if err != nil {
		return nil, err
	}
	return protocol.Load([]byte(got.DocumentJson))
}
