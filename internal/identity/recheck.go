package identity

import (
	"context"

	"github.com/assize/assize/internal/aggregate/directory"
)

// StillHas refuses a caller whose token has stopped working, or carries none of
// the roles any more. It is for calls that outlast the check made at the door.
func (s *Service) StillHas(ctx context.Context, caller Caller, roles directory.Roles) error {
	now, err := s.holder(ctx, caller.TokenID)
	if err != nil {
		return err
	}
	return now.Require(roles)
}
