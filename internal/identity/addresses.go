package identity

import (
	"cmp"
	"context"
	"crypto/sha256"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
)

// An Account is a person as an OpenID provider names them.
type Account struct {
	Issuer  string `json:"issuer"`
	Subject string `json:"subject"`
}

// A Vouch is what the engine's OpenID provider said of a person, in an answer that has been checked.
type Vouch struct {
	Account
	// TokenID is the id of the session that the answer opens.
	TokenID string
	// VerifiedAddress returns the person's address, and refuses one that the provider has not verified.
	VerifiedAddress func() (string, error)
}

// addressKey makes two addresses equal if they differ only in the case of ASCII letters. Unicode's
// folding would also equate the Kelvin sign with k, and so two people's mailboxes.
func addressKey(address string) string {
	return strings.Map(func(r rune) rune {
		if r < utf8.RuneSelf {
			return unicode.ToLower(r)
		}
		return r
	}, address)
}

// SameAddress reports whether two addresses name the same mailbox.
func SameAddress(a, b string) bool { return addressKey(a) == addressKey(b) }

// AddressHash returns a hash to store in place of an address that only needs to be compared.
func AddressHash(address string) []byte { return digest(addressKey(address)) }

// addressBook finds users by their address or their account. It follows the profiles, and keeps only hashes.
type addressBook struct {
	mu sync.Mutex
	// revision is that of the last profile read.
	revision uint64
	users    map[bookKey][]string
	keys     map[string][]bookKey
}

type bookKey [sha256.Size]byte

func keyOfAddress(address string) bookKey { return bookKey(AddressHash(address)) }

// keyOfAccount differs from every address's key, because no address holds a line break.
func keyOfAccount(account Account) bookKey {
	return bookKey(digest(account.Issuer + "\n" + account.Subject))
}

func (b *addressBook) enter(userID string, profile Profile) {
	for _, key := range b.keys[userID] {
		if b.users[key] = slices.DeleteFunc(b.users[key], func(id string) bool { return id == userID }); len(b.users[key]) == 0 {
			delete(b.users, key)
		}
	}
	var keys []bookKey
	if profile.Email != "" {
		keys = append(keys, keyOfAddress(profile.Email))
	}
	if profile.Account != (Account{}) {
		keys = append(keys, keyOfAccount(profile.Account))
	}
	b.keys[userID] = keys
	for _, key := range keys {
		b.users[key] = append(b.users[key], userID)
	}
}

func (s *Service) usersWith(ctx context.Context, key bookKey) (ids []string, err error) {
	s.book.mu.Lock()
	defer s.book.mu.Unlock()
	if s.book.revision, err = s.profiles.scanAfter(ctx, s.book.revision, s.book.enter); err != nil {
		return nil, err
	}
	return slices.Clone(s.book.users[key]), nil
}

// An Addressee is a user who may get mail. Its Caller has the access that their address gives.
type Addressee struct {
	access.Caller
	Profile
	lockouts int
}

// Addressee returns a user who may get mail, or a refusal that says why they may not.
func (s *Service) Addressee(ctx context.Context, userID string) (to Addressee, err error) {
	err = s.repository.Directory.Current(ctx, func(dir *directory.State) error {
		user, err := dir.User(userID)
		if err == nil {
			to.lockouts = user.Lockouts
			to.Caller, err = access.ByAddress(dir, userID)
		}
		return err
	})
	if err != nil {
		return to, err
	}
	if to.Profile, err = s.Profile(ctx, userID); err != nil {
		return to, err
	}
	if to.Email == "" {
		return to, refusal.InvalidRequest.New("%s has no address", userID)
	}
	sharing, err := s.usersWith(ctx, keyOfAddress(to.Email))
	if len(sharing) > 1 {
		return to, refusal.AlreadyExists.New("several users have this address, so it signs none of them in")
	}
	return to, err
}

// FindAddressee returns the one user who has an address, if they may get mail.
func (s *Service) FindAddressee(ctx context.Context, address string) (Addressee, error) {
	unknown := refusal.NotFound.New("no user has this address")
	ids, err := s.usersWith(ctx, keyOfAddress(address))
	if err != nil || len(ids) == 0 {
		return Addressee{}, cmp.Or(err, error(unknown))
	}
	to, err := s.Addressee(ctx, ids[0])
	if err == nil && !SameAddress(to.Email, address) { // it has just been changed
		err = unknown
	}
	return to, err
}

// UserOfAccount returns the user who is tied to an account, or "".
func (s *Service) UserOfAccount(ctx context.Context, account Account) (string, error) {
	ids, err := s.usersWith(ctx, keyOfAccount(account))
	if len(ids) > 1 {
		return "", refusal.AlreadyExists.New("several users are tied to this account, so it signs none of them in")
	}
	if len(ids) == 0 {
		return "", err
	}
	return ids[0], nil
}

// TieAccount ties an account to the one user who has an address, which the account's provider has
// verified. A user has one account. It is replaced only by one at another provider.
func (s *Service) TieAccount(ctx context.Context, account Account, address string) (userID string, err error) {
	to, err := s.FindAddressee(ctx, address)
	if err != nil {
		return "", err
	}
	return to.UserID, s.ChangeProfile(ctx, to.UserID, func(profile *Profile) error {
		if profile.Email != to.Email {
			return refusal.NotFound.New("no user has this address")
		}
		if profile.Account.Issuer == account.Issuer && profile.Account != account {
			return refusal.AlreadyExists.New("the user with this address signs in with another account")
		}
		profile.Account = account
		return nil
	})
}
