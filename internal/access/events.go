package access

import (
	"slices"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/events"
)

// Version is what differs between the access rules of the versions that have
// written logs. The audit judges a commit by the version that wrote it. The
// table's roles are the same in each; a version that changes one adds it here.
type Version struct {
	// TokensEndWithParents is set if a token stops working when its parent does.
	TokensEndWithParents bool
	// RecordsSamples is set if an audit may start only once a recorded sample has drawn its process.
	RecordsSamples bool
	// DelegatesManageUsers is set if a delegate may sync authors and act for them, act for a user who has
	// other roles, erase its users, end their sessions, and issue and revoke their review-only tokens.
	DelegatesManageUsers bool
	// ChoosesProtocolIDs is set if a publisher may choose a protocol's id.
	ChoosesProtocolIDs bool
}

var versions = [events.FormatVersion + 1]Version{
	1: {},
	2: {TokensEndWithParents: true, RecordsSamples: true, DelegatesManageUsers: true, ChoosesProtocolIDs: true},
}

// VersionOf returns the access rules under which a commit was written.
func VersionOf(commit *ev.Commit) Version { return versions[commit.FormatVersion] }

// SyncedRoles returns the roles that a sync could give.
func (v Version) SyncedRoles() directory.Roles {
	if v.DelegatesManageUsers {
		return directory.SyncedRoles
	}
	return directory.ReviewRoles
}

// An Authority says who may record an event in the log. The zero Authority is nobody's.
type Authority struct {
	// Operation is the one by which a user records the event, if a user may.
	Operation *Operation
	// Own is set when the event concerns only what is the actor's own.
	Own bool
	// Delegate is set when a delegate may record it too, because it concerns a synced user.
	Delegate bool
	// Engine is set when the engine may record it by itself, with no actor.
	Engine bool
	// Follows marks an event that the rules derive from another in its commit.
	Follows bool
}

var (
	byEngine = Authority{Engine: true}
	follows  = Authority{Follows: true}
)

// Needs returns what the event's actor must have had.
func (a Authority) Needs() Need {
	need := a.Operation.Needs
	if a.Own {
		need |= a.Operation.Own
	}
	if a.Delegate {
		need |= Delegate
	}
	return need
}

// ProcessAuthority says who may record an event of a process. ordered says whether
// another aggregate has recorded that the event must follow: a cancelled run, for the end of its
// stage; a process that a retry cancelled, for the start of its successor; or a sample, for an audit.
func ProcessAuthority(event *ev.Event, ordered bool) Authority {
	switch events.OfProcess(event) {
	case events.ProcessStarted:
		switch started := event.GetProcessStarted(); {
		case started.RunId != "":
			return byEngine
		case started.Subject.GetRetriedProcessId() != "":
			return Authority{Operation: RetryProcess, Engine: ordered}
		case started.Subject.GetAuditedProcessId() != "":
			return Authority{Operation: StartAuditSample, Engine: ordered}
		}
		return Authority{Operation: StartProcess}
	case events.SeatClaimed:
		if event.GetSeatClaimed().Hosted != nil {
			return byEngine
		}
		return Authority{Operation: ClaimReview}
	case events.ResponseSubmitted:
		if event.GetResponseSubmitted().Usage != nil {
			return byEngine
		}
		return Authority{Operation: SubmitReview, Own: true}
	case events.ClaimDeclined:
		return Authority{Operation: DeclineReview, Own: true}
	case events.ProcessEnded:
		switch ended := event.GetProcessEnded(); {
		case ended.Retry != nil:
			return Authority{Operation: RetryProcess}
		case ended.Status == aggregate.Cancelled:
			return Authority{Operation: CancelProcess, Engine: ordered}
		}
		return follows
	case events.ClaimLapsed, events.DeadlineReached, events.ClaimReleased, events.LeaseRenewed, events.LeaseFailed, events.AnswerCarried:
		return byEngine
	case events.NodeOpened, events.SeatOpened, events.ClaimClosed, events.NodeCompleted, events.NodeSkipped, events.NodeClosed, events.ReducerEvaluated,
		events.SeatReserved, events.AnswerDropped:
		return follows
	}
	return Authority{}
}

// RunAuthority says who may record an event of a run.
func RunAuthority(event *ev.Event) Authority {
	switch events.OfRun(event) {
	case events.RunStarted:
		return Authority{Operation: StartRun}
	case events.StageReported:
		return Authority{Operation: ReportStage}
	case events.StageReviewed:
		return byEngine
	case events.RunEnded:
		if event.GetRunEnded().Status == run.Cancelled {
			return Authority{Operation: CancelRun}
		}
		return follows
	case events.StageStarted:
		return follows
	}
	return Authority{}
}

// SampleAuthority says who may record an event of a sample.
func SampleAuthority(event *ev.Event) Authority {
	switch events.OfSample(event) {
	case events.SampleDrawn:
		return Authority{Operation: StartAuditSample}
	case events.SampleFinished:
		return byEngine
	}
	return Authority{}
}

// CatalogAuthority says who may record an event of the catalog or of a document.
func CatalogAuthority(event *ev.Event, listed *catalog.State, actorID string) Authority {
	switch events.OfCatalog(event) {
	case events.DocumentStored, events.ProtocolPublished, events.SlugChanged:
		return Authority{Operation: PublishProtocol}
	case events.ContractPublished:
		return Authority{Operation: PublishContract}
	case events.SkillPublished:
		return Authority{Operation: PublishSkill}
	case events.ProtocolYanked:
		return Authority{Operation: YankProtocol, Own: published(listed.Protocols(), event.GetProtocolYanked().ProtocolId, actorID)}
	case events.ContractYanked:
		return Authority{Operation: YankContract, Own: published(listed.Contracts(), event.GetContractYanked().ContractId, actorID)}
	case events.SkillYanked:
		return Authority{Operation: YankSkill, Own: published(listed.Skills(), event.GetSkillYanked().SkillVersionId, actorID)}
	}
	return Authority{}
}

func published[E catalog.Entry[Shown], Shown any](list *catalog.List[E], id, userID string) bool {
	entry, err := list.Get(id)
	return err == nil && entry.Listed().Publisher == userID
}

// DirectoryAuthority says who may record an event of the directory, which is
// given as it stood before the event.
func DirectoryAuthority(event *ev.Event, dir *directory.State, actor *ev.Actor, version Version) Authority {
	caller := Caller{UserID: actor.GetUserId()}
	if token, err := dir.Token(actor.GetTokenId()); err == nil {
		caller.ReviewOnly = token.ReviewOnly
	}
	// delegate stands for any delegate. It has no role in a version whose delegates could not manage users.
	delegate, syncedRoles := Caller{}, version.SyncedRoles()
	if version.DelegatesManageUsers {
		delegate.Roles = directory.Delegate
	}
	// either gives the authority of a sync if a sync could have recorded the event, and otherwise that of an admin's operation.
	either := func(synced bool, sync, other *Operation) Authority {
		if synced {
			return Authority{Operation: sync}
		}
		return Authority{Operation: other}
	}
	switch events.OfDirectory(event) {
	case events.UserCreated:
		roles, err := directory.ParseRoles(event.GetUserCreated().Roles)
		return either(err == nil && event.GetUserCreated().Synced && roles.Within(syncedRoles), SyncUser, CreateUser)
	case events.RolesChanged:
		id := event.GetRolesChanged().UserId
		roles, err := directory.ParseRoles(event.GetRolesChanged().Roles)
		if !event.GetRolesChanged().Synced {
			syncedRoles = directory.ReviewRoles
		}
		return either(err == nil && dir.IsSynced(id) && (roles^dir.RolesGiven(id)).Within(syncedRoles), SyncUser, UpdateUser)
	case events.GroupCreated:
		return either(event.GetGroupCreated().Synced, SyncOrganization, CreateOrganization)
	case events.GroupRenamed:
		return either(dir.IsSynced(event.GetGroupRenamed().GroupId), SyncOrganization, UpdateOrganizationMembers)
	case events.MembersChanged:
		changed := event.GetMembersChanged()
		named := slices.Concat(changed.AddedUserIds, changed.RemovedUserIds, []string{changed.GroupId})
		return either(!slices.ContainsFunc(named, func(id string) bool { return !dir.IsSynced(id) }), SyncOrganization, UpdateOrganizationMembers)
	case events.TokenIssued:
		issued := event.GetTokenIssued()
		if issued.SignIn == ev.SignIn_SIGN_IN_UNSPECIFIED {
			return Authority{Operation: CreateToken, Own: caller.IssuesOwn(issued), Delegate: delegate.MayOnToken(CreateToken, dir, issued.UserId, issued.ReviewOnly) == nil}
		}
		addressee, err := ByAddress(dir, issued.UserId)
		return Authority{Engine: err == nil && issued.Browser && issued.ReviewOnly == addressee.ReviewOnly}
	case events.SignInChanged:
		return either(version.DelegatesManageUsers && event.GetSignInChanged().Synced && dir.IsSynced(event.GetSignInChanged().UserId), SyncUser, UpdateUser)
	case events.TokenRevoked:
		token, err := dir.Token(event.GetTokenRevoked().TokenId)
		if err != nil {
			return Authority{Operation: RevokeToken}
		}
		return Authority{Operation: RevokeToken, Own: caller.OwnsToken(token), Delegate: delegate.MayOnToken(RevokeToken, dir, token.UserID, token.ReviewOnly) == nil}
	case events.UserDeactivated:
		return Authority{Operation: DeactivateUser}
	case events.UserReactivated:
		return Authority{Operation: ReactivateUser}
	case events.UserErased:
		return Authority{Operation: EraseUser, Delegate: delegate.MayOnUser(EraseUser, dir, event.GetUserErased().UserId) == nil}
	case events.FileErased:
		return Authority{Operation: EraseFile}
	case events.KeyAdded:
		return Authority{Operation: RotateKey, Engine: true}
	case events.OriginChanged:
		return Authority{Operation: ChangeOrigin}
	case events.AdminRecovered, events.FormatRaised, events.LogRestored:
		return byEngine
	}
	return Authority{}
}
