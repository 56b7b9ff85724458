package report

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/projection"
)

// GetProgress counts subjects by their state, and each person's work.
func (s *Service) GetProgress(ctx context.Context, request *v1.GetProgressRequest) (*v1.GetProgressResponse, error) {
	caller, err := identity.Authorize(ctx, access.GetProgress)
	if err != nil {
		return nil, err
	}
	scope := projection.Scope{CampaignID: request.CampaignId, ProtocolID: request.ProtocolId}
	lens := s.View.For(caller)
	progress, err := lens.Progress(ctx, scope)
	var unseen map[string]bool
	if err == nil && caller.SeesQueues() {
		unseen, err = lens.WithoutReviewers(ctx)
	}
	if err != nil {
		return nil, err
	}
	backlog := s.View.Board.Backlog(scope, progress.Closed, unseen, s.Now())
	response := &v1.GetProgressResponse{
		Decided: &progress.Completed, Waiting: &progress.Running, Inconclusive: &progress.Inconclusive, Cancelled: &progress.Cancelled,
		ClosedProcesses: uint32(len(progress.Closed)),
	}
	if caller.SeesQueues() {
		response.NearDeadline = &backlog.Urgent
	}
	err = s.Repository.Directory.Current(ctx, func(dir *directory.State) error {
		for _, user := range dir.Users {
			done, worked := progress.People[user.ID]
			asked := dir.IsReviewer(user.ID) && (scope.CampaignID == "" || dir.IsMember(scope.CampaignID, user.ID))
			if !worked && !asked && backlog.Held[user.ID] == 0 {
				continue
			}
			person := &v1.PersonProgress{UserId: user.ID, Completed: &done.Completed, Held: new(backlog.Held[user.ID]), Deactivated: dir.IsDeactivated(user.ID)}
			if done.LastActive != 0 {
				person.LastActive = events.Stamp(time.Unix(0, done.LastActive))
			}
			if caller.SeesQueues() {
				person.LeftToTake = new(backlog.LeftToTake(dir, user.ID))
			}
			response.People = append(response.People, person)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	markBehind(response)
	profiles, err := s.Identity.Profiles(ctx)
	for _, person := range response.People {
		person.Name, person.Email = profiles[person.UserId].DisplayName, profiles[person.UserId].Email
	}
	slices.SortStableFunc(response.People, func(a, b *v1.PersonProgress) int {
		return cmp.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name))
	})
	return response, err
}

// markBehind marks those for whom work waits, and who have completed less than half of the mean. The
// mean is of the people who have had work or could take some. It reads only the response, so it
// tells the caller nothing more.
func markBehind(response *v1.GetProgressResponse) {
	hasWork := func(person *v1.PersonProgress) bool {
		return !person.Deactivated && (person.GetHeld()+person.GetLeftToTake() > 0 || (person.LeftToTake == nil && response.GetWaiting() > 0))
	}
	var people, completed uint64
	for _, person := range response.People {
		if hasWork(person) || person.GetCompleted() > 0 {
			people, completed = people+1, completed+uint64(person.GetCompleted())
		}
	}
	for _, person := range response.People {
		person.Behind = hasWork(person) && 2*uint64(person.GetCompleted())*people < completed
	}
}
