package identity

import (
	"context"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/assize/assize/internal/repository"
	"github.com/assize/assize/internal/store"
)

const cacheSize = 16384

// Service reads and writes the identity buckets.
type Service struct {
	repository *repository.Repository
	now        func() time.Time

	tokens    table[tokenRecord]
	profiles  table[Profile]
	external  table[shard]
	mailboxes table[Mailbox]

	book addressBook

	tokenHashes *lru.Cache[string, []byte] // a bearer token's hash never changes
	names       *lru.Cache[string, cachedName]
}

// Open opens the buckets.
func Open(ctx context.Context, st *store.Store, repo *repository.Repository, now func() time.Time) (s *Service, err error) {
	s = &Service{repository: repo, now: now, book: addressBook{users: map[bookKey][]string{}, keys: map[string][]bookKey{}}}
	if s.tokens.Bucket, err = st.Bucket(ctx, "tokens"); err != nil {
		return nil, err
	}
	if s.profiles.Bucket, err = st.Bucket(ctx, "profiles"); err != nil {
		return nil, err
	}
	if s.external.Bucket, err = st.Bucket(ctx, "external_ids"); err != nil {
		return nil, err
	}
	if s.mailboxes.Bucket, err = st.Bucket(ctx, "mailboxes"); err != nil {
		return nil, err
	}
	if s.tokenHashes, err = lru.New[string, []byte](cacheSize); err != nil {
		return nil, err
	}
	s.names, err = lru.New[string, cachedName](cacheSize)
	return s, err
}
