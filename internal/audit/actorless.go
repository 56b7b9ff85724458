package audit

import (
	"errors"
	"fmt"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/events"
)

// checkAuthority checks who made a directory commit. With no token, only the
// first admin, a key and a recovery may be recorded.
func (p *past) checkAuthority(commit *ev.Commit) error {
	if commit.Actor != nil {
		for _, event := range commit.Events {
			if event.GetAdminRecovered() != nil {
				return errors.New("it names an actor for a recovery, which has none")
			}
		}
		return p.checkActor(commit, p.rolesNeeded(commit))
	}
	first, issued := commit.Events[0], commit.Events[len(commit.Events)-1].GetTokenIssued()
	switch {
	case len(commit.Events) == 1 && (first.GetKeyAdded() != nil || first.GetAdminRecovered() != nil):
		return nil
	case len(p.now.Users) == 0 && compare(directory.FirstAdmin(issued.GetUserId(), issued.GetTokenId()), commit.Events) == nil:
		return nil
	}
	return errors.New("it names no actor, and is not the first admin, a key or the recovery of an admin's token")
}

func (l *Log) noteRecovery(commit *ev.Commit) {
	recovered := commit.Events[0].GetAdminRecovered()
	if recovered == nil {
		return
	}
	message := fmt.Sprintf("at %s, recover-admin issued the token %s to %s", instant(commit.Time.AsTime()), recovered.TokenId, recovered.UserId)
	if recovered.RevokeOthers {
		message += " and revoked their others"
	}
	l.Notices = append(l.Notices, &v1.Finding{Aggregate: events.Directory, Commit: commit.Version, Message: message})
}
