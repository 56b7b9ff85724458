// Package demo fills an engine with a small example, through its public API alone.
// Every step can be repeated, so a run picks up wherever an earlier one stopped.
package demo

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	eventsv1 "github.com/assize/assize/gen/assize/events/v1"
	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/schemas"
)

const tokenLifetime = 7 * 24 * time.Hour

// Seeded holds the processes and credentials that the demo created for the user to try.
type Seeded struct {
	DecidedProcessID string `json:"decided_process_id"`
	OpenProcessID    string `json:"open_process_id"`
	// ReviewerToken can fill the open seat.
	ReviewerToken string `json:"reviewer_token"`
	// SignInURL signs the same reviewer in, once.
	SignInURL string `json:"sign_in_url"`
}

type seeder struct {
	target     remote.Target
	admin      *remote.Client
	protocolID string
}

// Seed leaves the engine with one decided process and one with an open seat.
// The target's token must be an admin's.
func Seed(ctx context.Context, target remote.Target) (seeded Seeded, err error) {
	s := &seeder{target: target, admin: remote.NewClient(target)}
	for _, step := range []func(context.Context) error{s.refuseOtherWork, s.createPeople, s.publish} {
		if err := step(ctx); err != nil {
			return Seeded{}, err
		}
	}
	first, err := s.play(ctx, decided, 1)
	if err != nil {
		return Seeded{}, err
	}
	seeded.DecidedProcessID = first.GetId()
	// The seats that earlier runs left open may have been filled or have expired since.
	for n := 2; seeded.OpenProcessID == ""; n++ {
		process, err := s.play(ctx, open, n)
		if err != nil {
			return Seeded{}, err
		}
		if running(process) && !reviewed(process, PanelNode, cy) {
			seeded.OpenProcessID = process.GetId()
		}
	}
	link, err := s.admin.Directory.CreateSignInLink(ctx, &assizev1.CreateSignInLinkRequest{UserId: cy})
	if err != nil {
		return Seeded{}, err
	}
	seeded.SignInURL = link.GetUrl()
	seeded.ReviewerToken, err = s.token(ctx, cy)
	return seeded, err
}

// refuseOtherWork fails if the engine has users or protocols and was never seeded, because
// the example could never be removed from a real log.
func (s *seeder) refuseOtherWork(ctx context.Context) error {
	if _, err := s.admin.Directory.GetUser(ctx, &assizev1.GetUserRequest{UserId: people[0].id}); err == nil {
		return nil
	}
	users, err := s.admin.Directory.ListUsers(ctx, &assizev1.ListUsersRequest{PageSize: 2})
	if err != nil {
		return err
	}
	protocols, err := s.admin.Protocols.ListProtocols(ctx, &assizev1.ListProtocolsRequest{PageSize: 1, IncludeYanked: true})
	if err != nil {
		return err
	}
	if len(users.GetUsers()) > 1 || len(protocols.GetProtocols()) > 0 {
		return fmt.Errorf("%s holds other work, and the demo's records would stay in it for good: pass another --data", s.target.Data)
	}
	return nil
}

// createPeople creates the demo's users and campaign. If they already exist, it restores
// what the stories need.
func (s *seeder) createPeople(ctx context.Context) error {
	directory := s.admin.Directory
	for _, person := range people {
		_, err := directory.UpdateUser(ctx, &assizev1.UpdateUserRequest{UserId: person.id, AddRoles: []string{person.role}})
		if err != nil {
			_, err = directory.CreateUser(ctx, &assizev1.CreateUserRequest{Id: person.id, DisplayName: person.name, Roles: []string{person.role}})
		}
		if err != nil {
			return err
		}
	}
	panel := []string{ana, ben, cy}
	_, err := directory.UpdateCampaignReviewers(ctx, &assizev1.UpdateCampaignReviewersRequest{CampaignId: campaignID, AddUserIds: panel})
	if err != nil {
		_, err = directory.CreateCampaign(ctx, &assizev1.CreateCampaignRequest{Id: campaignID, Name: "Summaries", ReviewerUserIds: panel})
	}
	return err
}

func (s *seeder) publish(ctx context.Context) error {
	source, err := fs.ReadFile(schemas.Examples, "examples/escalation.yaml")
	if err != nil {
		return err
	}
	res, err := s.admin.Protocols.PublishProtocol(ctx, &assizev1.PublishProtocolRequest{Slug: "escalation", Source: string(source), MoveSlug: true})
	s.protocolID = res.GetProtocol().GetId()
	return err
}

// play starts the nth process and submits those of the story's reviews that it does not
// have yet. It returns the process as it was before these reviews.
func (s *seeder) play(ctx context.Context, example story, n int) (*assizev1.Process, error) {
	res, err := s.admin.Processes.StartProcess(ctx, &assizev1.StartProcessRequest{
		ProtocolId: s.protocolID,
		Subject: &assizev1.Subject{
			Id: fmt.Sprint("summary-", n), Title: example.title, BodyMd: example.body, SubmitterUserId: sam, CampaignId: campaignID,
		},
	})
	if err != nil {
		return nil, err
	}
	process := res.GetProcess()
	for _, r := range example.reviews {
		if running(process) && !reviewed(process, r.node, r.user) {
			if err := s.review(ctx, process.GetId(), r); err != nil {
				return nil, err
			}
		}
	}
	return process, nil
}

func (s *seeder) review(ctx context.Context, processID string, r review) error {
	token, err := s.token(ctx, r.user)
	if err != nil {
		return err
	}
	reviews := remote.NewClient(remote.Target{URL: s.target.URL, Data: s.target.Data, Token: token}).Reviews
	claim, err := reviews.ClaimReview(ctx, &assizev1.ClaimReviewRequest{ProcessId: processID, NodeId: r.node})
	if err != nil {
		return err
	}
	_, err = reviews.SubmitReview(ctx, &assizev1.SubmitReviewRequest{
		ProcessId: processID, AssignmentId: claim.GetAssignment().GetId(),
		ResponseJson: fmt.Sprintf(`{"verdict": %q}`, r.verdict), RationaleMd: r.rationale,
	})
	return err
}

func (s *seeder) token(ctx context.Context, userID string) (string, error) {
	res, err := s.admin.Directory.CreateToken(ctx, &assizev1.CreateTokenRequest{
		UserId: userID, Label: "demo", ReviewOnly: true, ExpiresIn: durationpb.New(tokenLifetime),
	})
	return res.GetToken(), err
}

func running(process *assizev1.Process) bool {
	return process.GetStatus() == eventsv1.ProcessStatus_PROCESS_STATUS_RUNNING
}

func reviewed(process *assizev1.Process, nodeID, userID string) bool {
	return slices.ContainsFunc(process.GetAssignments(), func(a *assizev1.Assignment) bool {
		return a.GetNodeId() == nodeID && a.GetUserId() == userID && a.GetStatus() == assizev1.AssignmentStatus_ASSIGNMENT_STATUS_COMPLETED
	})
}
