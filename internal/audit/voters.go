package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/events"
)

// An answer is noted if its author became eligible less than brief before it, and ceased to be
// eligible less than brief after it.
const brief = time.Hour

// voters is what the audit keeps in order to note answers that may not be their reviewers' own, or
// whose reviewers were let in only to give them.
type voters struct {
	// othersTokens holds, by id, the tokens with which someone other than the reviewer could answer.
	othersTokens map[string]*othersToken
	// newcomers holds, by user, the recent answers of those who were not eligible a brief time before.
	newcomers map[string][]newcomerAnswer
	// latest is the latest time of any commit so far. appended holds that for each commit of the
	// directory, so that backdating one does not make it look old.
	latest   time.Time
	appended []time.Time
}

func newVoters() voters {
	return voters{othersTokens: map[string]*othersToken{}, newcomers: map[string][]newcomerAnswer{}}
}

type othersToken struct {
	// about says whose it is and who else has had it.
	about string
	// version is that of the directory's commit that issued it, or 0 for a delegate's own token.
	version uint64
	// processes counts those in which it gave an answer, and processIDs names the first few.
	processes  int
	processIDs []string
}

type newcomerAnswer struct {
	processID string
	pool      aggregate.Pool
	at        time.Time
}

// keepIssuer keeps an API token that someone other than its user issued, and any token or sign-in
// link that is made with such a token.
func (l *Log) keepIssuer(event *ev.Event, commit *ev.Commit) {
	issued, maker, tokens := event.GetTokenIssued(), commit.Actor, l.notes.othersTokens
	keep := func(id, format string, args ...any) {
		tokens[id] = &othersToken{about: fmt.Sprintf(format, args...), version: commit.Version}
	}
	switch recovered := event.GetAdminRecovered(); {
	case recovered != nil:
		keep(recovered.TokenId, "recover-admin issued the API token %s to %s", recovered.TokenId, recovered.UserId)
	case issued == nil || maker == nil:
	case issued.UserId != maker.UserId && !issued.Browser:
		keep(issued.TokenId, "%s issued the API token %s to %s", maker.UserId, issued.TokenId, issued.UserId)
	case issued.UserId == maker.UserId && tokens[maker.TokenId] != nil:
		keep(issued.TokenId, "the token %s of %s was made with %s, an API token that someone else issued", issued.TokenId, issued.UserId, maker.TokenId)
	}
}

// keepAnswer keeps what later notes need of a person's answer.
func (l *Log) keepAnswer(process *aggregate.Process, assignment *v1.Assignment, commit *ev.Commit) {
	actor, processID, at := commit.Actor, process.Progress.Id, commit.Time.AsTime()
	key := actor.TokenId
	if actor.DelegateUserId != "" {
		if key = "delegate " + key; l.notes.othersTokens[key] == nil {
			l.notes.othersTokens[key] = &othersToken{about: fmt.Sprintf("the delegate %s acted for reviewers with its token %s", actor.DelegateUserId, actor.TokenId)}
		}
	}
	if token, chain := l.notes.othersTokens[key], l.chains[commit.Aggregate]; token != nil && !slices.Contains(chain.answeredWith, token) {
		chain.answeredWith = append(chain.answeredWith, token)
		if token.processes++; token.processes <= maxNamed {
			token.processIDs = append(token.processIDs, processID)
		}
	}
	pool := aggregate.PoolOf(process.Plan.Node(assignment.NodeId).Review, process.Progress.Subject)
	version, _ := slices.BinarySearchFunc(l.notes.appended, at.Add(-brief), time.Time.Compare)
	if !pool.Admits(actor.UserId, pool.Facts(then{l.past, uint64(version)}, actor.UserId)) {
		pool.CampaignID = l.shared(pool.CampaignID)
		l.notes.newcomers[actor.UserId] = append(l.recentAnswers(actor.UserId, at), newcomerAnswer{processID, pool, at})
		// An answer can be judged by a directory that has just changed.
		if !pool.Admits(actor.UserId, pool.Facts(l.past.now, actor.UserId)) {
			l.noteIfIneligible(actor.UserId, commit)
		}
	}
}

// recentAnswers returns those of a newcomer's answers that are at most a brief time old.
func (l *Log) recentAnswers(userID string, now time.Time) []newcomerAnswer {
	answers := l.notes.newcomers[userID]
	for len(answers) > 0 && now.Sub(answers[0].at) > brief {
		answers = answers[1:]
	}
	return answers
}

// noteBriefEligibility notes each newcomer whom an event of the directory has made ineligible again.
func (l *Log) noteBriefEligibility(event *ev.Event, commit *ev.Commit) {
	changed := event.GetMembersChanged()
	user := cmp.Or(event.GetRolesChanged().GetUserId(), event.GetUserDeactivated().GetUserId(), event.GetUserErased().GetUserId())
	for _, userID := range slices.Concat(changed.GetAddedUserIds(), changed.GetRemovedUserIds(), []string{user}) {
		if len(l.notes.newcomers[userID]) > 0 {
			l.noteIfIneligible(userID, commit)
		}
	}
}

// noteIfIneligible notes, and forgets, those of a newcomer's recent answers that they could not give now.
func (l *Log) noteIfIneligible(userID string, commit *ev.Commit) {
	var processIDs []string
	at := commit.Time.AsTime()
	l.notes.newcomers[userID] = slices.DeleteFunc(l.recentAnswers(userID, at), func(answer newcomerAnswer) bool {
		ineligible := !answer.pool.Admits(userID, answer.pool.Facts(l.past.now, userID))
		if ineligible {
			processIDs = append(processIDs, answer.processID)
		}
		return ineligible
	})
	if len(processIDs) > 0 {
		l.note(noteEligibility, commit, "%s was eligible only around their answers in %s: not an hour before them, and no longer at %s", userID, some(processIDs), instant(at))
	}
}

func (l *Log) noteOthersTokens() {
	tokens := l.notes.othersTokens
	for _, key := range slices.SortedFunc(maps.Keys(tokens), func(a, b string) int {
		return cmp.Or(cmp.Compare(tokens[a].version, tokens[b].version), cmp.Compare(a, b))
	}) {
		var issue *ev.Commit
		if tokens[key].version > 0 {
			issue = &ev.Commit{Aggregate: events.Directory, Version: tokens[key].version}
		}
		if token := tokens[key]; token.processes > 0 {
			l.note(noteToken, issue, "%s, and answers were given with it in %s", token.about, someOf(token.processIDs, token.processes))
		}
	}
}
