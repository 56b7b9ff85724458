package audit

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/history"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/quote"
)

// The kinds of note. A note is about something that the rules allow, and that could be used to steer an outcome.
const (
	noteRestore  = "restore"
	noteOrigin   = "new_origin"
	noteLostKey  = "lost_key"
	noteRecovery = "admin_recovery"

	noteRerun       = "rerun"
	noteDropped     = "dropped_answers"
	noteToken       = "others_token"
	noteEligibility = "brief_eligibility"
	noteSample      = "sample"

	noteWithheld = "withheld"
)

// Withhold removes the notes about processes, for a reader from whom some process is hidden. If
// last is set, these are the audit's last notes, and it adds one that says that others were withheld.
func Withhold(notes []*v1.Finding, last bool) []*v1.Finding {
	notes = slices.DeleteFunc(notes, func(note *v1.Finding) bool {
		return !slices.Contains([]string{noteRestore, noteOrigin, noteLostKey, noteRecovery}, note.Kind)
	})
	if last {
		notes = append(notes, &v1.Finding{Kind: noteWithheld, Message: "some processes are closed to you, so every note about a process is left out"})
	}
	return notes
}

// notes is what the audit keeps for the notes that depend on more than one commit.
type notes struct {
	voters
	// firstWith holds the first process that had some content under some protocol, by a hash of both.
	firstWith map[[16]byte]string
}

func newNotes() notes { return notes{voters: newVoters(), firstWith: map[[16]byte]string{}} }

// note adds a note about a commit or, if that is nil, about the log.
func (l *Log) note(kind string, commit *ev.Commit, format string, args ...any) {
	l.Notices = append(l.Notices, &v1.Finding{Kind: kind, Aggregate: commit.GetAggregate(), Commit: commit.GetVersion(), Message: quote.Sprintf(format, args...)})
}

// Finish adds the notes that sum up the whole log. Call it once, after the last commit.
func (l *Log) Finish() {
	l.noteOthersTokens()
	l.noteUnmatchedAudits()
}

// maxNamed is how many things one note or difference names.
const maxNamed = 10

// some lists the first few of many.
func some(all []string) string { return someOf(all, len(all)) }

// someOf is like some, given only the first items of a list and its full length.
func someOf(first []string, count int) string {
	if count > maxNamed {
		return fmt.Sprintf("%s and %d more", strings.Join(first[:maxNamed], ", "), count-maxNamed)
	}
	return strings.Join(first, ", ")
}

// noteDirectory notes a commit of the directory, which has been applied.
func (l *Log) noteDirectory(commit *ev.Commit) {
	at := instant(commit.Time.AsTime())
	l.notes.appended = append(l.notes.appended, l.notes.latest)
	for _, event := range commit.Events {
		if restored := event.GetLogRestored(); restored != nil {
			l.note(noteRestore, commit, "by %s, the log had been restored from a backup of its first %s; any that followed were lost", at, quote.Count(restored.Commits, "commit"))
		}
		if changed := event.GetOriginChanged(); changed != nil {
			l.note(noteOrigin, commit, "at %s, %s changed the log's origin from %s to %s, so it need not extend earlier checkpoints%s",
				at, commit.Actor.GetUserId(), changed.PreviousOrigin, changed.Origin, because(changed.Reason))
		}
		if added := event.GetKeyAdded(); added != nil && added.Endorsement == "" && len(l.past.now.Keys) > 1 {
			l.note(noteLostKey, commit, "at %s, the signing key was replaced by %s, which no earlier key endorsed", at, added.PublicKey)
		}
		if recovered := event.GetAdminRecovered(); recovered != nil {
			others := map[bool]string{true: " and revoked their others"}[recovered.RevokeOthers]
			l.note(noteRecovery, commit, "at %s, recover-admin issued the token %s to %s%s", at, recovered.TokenId, recovered.UserId, others)
		}
		l.keepIssuer(event, commit)
		l.noteBriefEligibility(event, commit)
	}
}

// noteProcess notes a commit of a process, which has been applied.
func (l *Log) noteProcess(process *aggregate.Process, commit *ev.Commit) {
	if submitted := commit.Events[0].GetResponseSubmitted(); submitted != nil && commit.Actor != nil {
		l.keepAnswer(process, process.Assignment(submitted.AssignmentId), commit)
	}
	var dropped []string
	for _, event := range commit.Events {
		if drop := event.GetAnswerDropped(); drop != nil {
			at := slices.IndexFunc(process.Started.EarlierAnswers, func(a *ev.EarlierAnswer) bool { return a.AssignmentId == drop.AssignmentId })
			answer := process.Started.EarlierAnswers[at]
			dropped = append(dropped, fmt.Sprintf("%s on %s (%s)", namedByID.author(answer.UserId, answer.Hosted), answer.NodeId, aggregate.WhyDropped(drop.Cause)))
		}
	}
	if len(dropped) > 0 {
		l.note(noteDropped, commit, "it dropped the earlier answers of %s", some(dropped))
	}
	if progress := process.Progress; progress.Status == aggregate.Cancelled && !aggregate.AwaitsSuccessor(progress) {
		var lost []string
		for _, assignment := range progress.Assignments {
			if assignment.Status == aggregate.Answered {
				lost = append(lost, namedByID.author(assignment.UserId, assignment.Hosted))
			}
		}
		if len(lost) > 0 {
			l.note(noteDropped, commit, "it was cancelled after the answers of %s%s", some(lost), because(progress.Reason))
		}
	}
}

// namedByID names people by their ids.
var namedByID = Narrator{Name: func(userID string) string { return userID }}

// noteRerun notes a start whose subject has been reviewed before: in its history, or under another id or slug.
func (l *Log) noteRerun(process *aggregate.Process, commit *ev.Commit, earlier history.History) {
	subject := process.Started.Subject
	if len(earlier) > 0 {
		var endings []string
		for i := len(earlier) - 1; i >= 0 && len(endings) < maxNamed; i-- {
			endings = append(endings, strings.TrimSpace(fmt.Sprint(earlier[i].ID, " ", events.Word(earlier[i].Status), " ", events.Word(earlier[i].Outcome))))
		}
		l.note(noteRerun, commit, "it is a rerun of the subject %q, after %s%s", subject.Id, someOf(endings, len(earlier)), because(process.Started.Retry.GetReason()))
		return
	}
	content := []string{subject.BodyMd}
	for _, field := range subject.Fields {
		content = append(content, field.Text)
	}
	for _, artifact := range subject.Artifacts {
		content = append(content, artifact.Sha256)
	}
	if len(content) == 1 && subject.BodyMd == "" {
		content[0] = subject.Title
	}
	slices.Sort(content)
	sum := sha256.Sum256(fmt.Append(nil, process.Plan.Hash, subject.AuditedProcessId, content))
	if first, seen := l.notes.firstWith[[16]byte(sum[:])]; seen {
		l.note(noteRerun, commit, "its subject %q has the same content as that of %s, under the same protocol", subject.Id, first)
	} else {
		l.notes.firstWith[[16]byte(sum[:])] = process.Progress.Id
	}
}
