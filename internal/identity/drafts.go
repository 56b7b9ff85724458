package identity

import (
	"context"
	"errors"
	"strings"

	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/store"
)

// DraftKey names a reviewer's draft for a node, whichever claim they hold on it.
type DraftKey struct {
	UserID, ProcessID, NodeID string
}

func (k DraftKey) String() string { return k.UserID + "." + k.ProcessID + "." + k.NodeID }

// SaveDraft replaces a draft.
func (s *Service) SaveDraft(ctx context.Context, key DraftKey, draft *v1.Draft) error {
	data, err := proto.Marshal(draft)
	if err != nil {
		return err
	}
	return s.drafts.Put(ctx, key.String(), data)
}

// Draft returns a draft, or nil.
func (s *Service) Draft(ctx context.Context, key DraftKey) (*v1.Draft, error) {
	data, _, err := s.drafts.Get(ctx, key.String())
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	draft := new(v1.Draft)
	return draft, proto.Unmarshal(data, draft)
}

// EraseDrafts erases those of a user's drafts, or of everyone's if userID is
// empty, for which spent is true.
func (s *Service) EraseDrafts(ctx context.Context, userID string, spent func(DraftKey, *v1.Draft) (bool, error)) error {
	return s.drafts.Each(ctx, userID, func(name string, data []byte) error {
		var key DraftKey
		key.UserID, key.ProcessID, _ = strings.Cut(name, ".")
		key.ProcessID, key.NodeID, _ = strings.Cut(key.ProcessID, ".")
		draft := new(v1.Draft)
		if err := proto.Unmarshal(data, draft); err != nil {
			return err
		}
		if erase, err := spent(key, draft); !erase || err != nil {
			return err
		}
		return s.drafts.Erase(ctx, name)
	})
}
