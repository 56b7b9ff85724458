package access

import (
	"cmp"
	"strings"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
)

// Caller is who makes a request.
type Caller struct {
	UserID, TokenID string
	// Roles are those of the user that the token carries.
	Roles directory.Roles
	// ReviewOnly marks a credential that may review and do nothing else.
	ReviewOnly bool
	// DelegateID is set when a delegate acts for the user. The token is then the delegate's.
	DelegateID string
	// Until is when anything that the caller makes must end, or zero if it need not.
	Until time.Time
}

// ByAddress returns the access that a user's email address gives: to whoever reads their mail, or
// signs in as them by mail or single sign-on. It refuses a user whose address gives none.
//
// A delegate can change a synced user's address, so that address opens the reviewer role alone.
func ByAddress(dir *directory.State, userID string) (Caller, error) {
	user, err := dir.Active(userID)
	switch {
	case err != nil:
		return Caller{}, err
	case !user.Synced:
		return Caller{UserID: userID, Roles: user.Roles}, nil
	case !dir.IsReviewer(userID):
		return Caller{}, refusal.WrongRole.New("a platform keeps the address of %s, so it opens only the reviewer role, which they lack", userID)
	}
	return Caller{UserID: userID, Roles: directory.Reviewer, ReviewOnly: true}, nil
}

// Actor returns the caller as a commit names them.
func (c Caller) Actor() *ev.Actor {
	return &ev.Actor{UserId: c.UserID, TokenId: c.TokenID, DelegateUserId: c.DelegateID}
}

// Sender returns the user whose token the request carries.
func (c Caller) Sender() string { return cmp.Or(c.DelegateID, c.UserID) }

// May refuses a caller who may not do an operation at all. Where the row has an
// Own need, the use case also calls MayOnOthers for what is not the caller's.
func (c Caller) May(o *Operation) error {
	if o.InPerson && c.DelegateID != "" {
		return refusal.WrongRole.New("a call with Assize-Act-As may review and publish, and cannot call %s; leave the header out to call as yourself", o.Name)
	}
	if !o.Admits().MetBy(c.Roles) {
		return c.errLacks(o.Admits())
	}
	if o.Shows == Unblinded && c.Reviews() {
		what := "this"
		if o.Kind == FeedEvent { // the caller can leave it out of their filter
			what = o.Name
		}
		return refusal.Blinded.New("%s would reveal running processes, which are closed to anyone with the reviewer role; ask as a user who does not review", what)
	}
	return nil
}

// MayOnOthers refuses a caller who may do an operation only to what is their own.
func (c Caller) MayOnOthers(o *Operation) error {
	if o.Needs.MetBy(c.Roles) {
		return nil
	}
	return c.errLacks(o.Needs)
}

// MayOnUser refuses a caller who may not do an operation to a user other than themselves.
func (c Caller) MayOnUser(o *Operation, dir *directory.State, userID string) error {
	switch {
	case o.Needs.MetBy(c.Roles) || !o.ForSynced || !Delegate.MetBy(c.Roles):
		return c.MayOnOthers(o)
	case !dir.IsSynced(userID):
		_, unknown := dir.User(userID)
		return cmp.Or(unknown, directory.ErrNotSynced(userID))
	case o == EraseUser && !dir.OnlySynced(userID):
		return refusal.WrongRole.New("an admin gave %s a role, so only an admin may erase them", userID)
	}
	return nil
}

// MayOnToken refuses a caller who may not issue, list or revoke a token that is not their own. A
// delegate may only if it is review-only.
func (c Caller) MayOnToken(o *Operation, dir *directory.State, userID string, reviewOnly bool) error {
	if err := c.MayOnUser(o, dir, userID); err != nil || reviewOnly || o.Needs.MetBy(c.Roles) {
		return err
	}
	return refusal.WrongRole.New("a delegate may make and revoke only review-only tokens; set review_only, or ask an admin")
}

// Reviews reports whether the caller has the reviewer role.
func (c Caller) Reviews() bool { return Reviewer.MetBy(c.Roles) }

func (c Caller) errLacks(need Need) error {
	has := "no role"
	if c.Roles != 0 {
		has = strings.Join(c.Roles.Names(), ", ")
	}
	needs := need.Roles().Names()
	if last := len(needs) - 1; last > 0 {
		needs = []string{strings.Join(needs[:last], ", "), needs[last]}
	}
	holder := "your token"
	if c.DelegateID != "" {
		holder = "a call for " + c.UserID
	}
	return refusal.WrongRole.New("this needs the %s role, and %s has %s", strings.Join(needs, " or "), holder, has)
}

// MayYank refuses a caller who is neither an entry's publisher nor an admin.
func (c Caller) MayYank(o *Operation, entry *catalog.Listing) error {
	if entry.Publisher != c.UserID && c.MayOnOthers(o) != nil {
		return refusal.WrongRole.New("only the publisher of %s, or an admin, may yank it", entry.ID)
	}
	return nil
}

// OwnsToken reports whether a token counts as the caller's own, to list or
// revoke. A review-only credential owns only tokens that are review-only too.
func (c Caller) OwnsToken(token *directory.Token) bool {
	return token.UserID == c.UserID && (token.ReviewOnly || !c.ReviewOnly)
}

// IssuesOwn reports whether a new token counts as the caller's own: a
// review-only token or a sign-in link for themselves. A review-only credential
// issues none, because they would outlive its revocation.
func (c Caller) IssuesOwn(issued *ev.TokenIssued) bool {
	return issued.UserId == c.UserID && !c.ReviewOnly && (issued.ReviewOnly || issued.Browser)
}

// MayActForOthers refuses a user who is not a delegate. roles are the user's own.
func (c Caller) MayActForOthers(roles directory.Roles) error {
	if c.ReviewOnly || !Delegate.MetBy(roles) {
		return refusal.WrongRole.New("Assize-Act-As needs the delegate role, which your token lacks")
	}
	return nil
}

// StillMay refuses to go on with a long request if the caller has lost access since it
// began. before is the caller as they were then.
func (c Caller) StillMay(o *Operation, before Caller) error {
	if err := c.May(o); err != nil {
		return err
	}
	if o.Shows != NoProcess && (before.Roles&^c.Roles != 0 || (c.Reviews() && !before.Reviews())) {
		return refusal.Blinded.New("your roles changed while this was under way; ask again")
	}
	return nil
}
