package aggregate

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/history"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
)

// Limits on a subject. Together they keep the first commit inside the log's message limit.
const (
	// MaxSubjectBytes bounds the body, notes, prior scores and stage evidence together.
	MaxSubjectBytes  = 128 << 10
	MaxArtifacts     = 100
	MaxConflicted    = 2000
	maxOrganizations = 2000
	maxKeyLength     = 255
	maxTitleLength   = 500
	maxURLBytes      = 2048
)

var sha256Pattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

// Start begins a process. Skills are the protocol's skill versions that exist in the catalog.
// DirectoryVersion is the version of the directory against which CheckParties checked the subject.
type Start struct {
	IdempotencyKey   string
	Subject          *ev.Subject
	Skills           []*ev.Skill
	DirectoryVersion uint64
	// OrganizationIDs are what SubmitterOrganizations found in that directory.
	OrganizationIDs []string
	// RunID and StageKey are set for the process of a review stage.
	RunID, StageKey string
	// Earlier is the latest of the EarlierCount processes in the subject's history.
	Earlier      []*ev.EarlierProcess
	EarlierCount uint32
	// These are set by RetryOf.
	Retry          *ev.Retry
	EarlierAnswers []*ev.EarlierAnswer
	EarlierReaders []*ev.EarlierReaders
}

func startOf(started *ev.ProcessStarted) Start {
	return Start{
		started.IdempotencyKey, started.Subject, started.Skills, started.DirectoryVersion, started.SubmitterOrganizationIds, started.RunId, started.StageKey,
		started.EarlierProcesses, started.EarlierProcessCount, started.Retry, started.EarlierAnswers, started.EarlierReaders,
	}
}

// Follow gives the start the history that it joins.
func (c *Start) Follow(earlier history.History) {
	c.Earlier, c.EarlierCount = earlier.Recorded(), uint32(len(earlier))
}

// Consult gives the start what it needs from the directory.
func (c *Start) Consult(plan *Plan, dir People) {
	c.DirectoryVersion, c.OrganizationIDs = dir.Position(), plan.SubmitterOrganizations(dir, c.Subject)
	for _, answer := range c.EarlierAnswers {
		if !answer.QuestionChanged && answer.Hosted == nil {
			answer.Facts = PoolOf(plan.Node(answer.NodeId).Review, Summary(c.Subject, c.OrganizationIDs...)).Facts(dir, answer.UserId)
		}
	}
}

// ProcessID derives the process's id, so that a repeated start finds the process that the first one created.
func (c Start) ProcessID(protocolID string) string {
	switch {
	case c.RunID != "":
		return events.ProcessID.Derive("stage", c.RunID, c.StageKey)
	case c.Subject.GetRetriedProcessId() != "":
		return SuccessorID(c.Subject.RetriedProcessId)
	case c.IdempotencyKey != "":
		return events.ProcessID.Derive("key", c.IdempotencyKey)
	default:
		return events.ProcessID.Derive("subject", protocolID, c.Subject.GetId())
	}
}

func (c Start) decide(t *turn) error {
	p := t.process
	subject, problems := CheckStart(c.IdempotencyKey, c.Subject)
	if p.Started != nil && len(problems) == 0 {
		if proto.Equal(subject, p.Started.Subject) && SameRetry(c.Retry, p.Started.Retry) {
			return nil
		}
		return p.ErrStartedDifferently()
	}
	p.Plan.checkFit(subject, &problems)
	var organizationIDs []string
	if p.Rules().FindsOrganizations && p.Plan.needsOrganizations(subject) {
		organizationIDs = distinct(c.OrganizationIDs)
	}
	if len(organizationIDs) > maxOrganizations {
		problems.Add("required", "/subject/organization_id", "is required, because the submitter is in more than %d organizations", maxOrganizations)
	}
	if err := problems.Refuse(refusal.InvalidSubject, "the process was not started"); err != nil {
		return err
	}
	for _, node := range p.Plan.Nodes {
		for _, skill := range skillsOf(node) {
			if skill.Required && findSkill(c.Skills, skill.VersionID) == nil {
				return refusal.MissingSkill.New("node %s requires the skill version %s; publish it first", node.ID, skill.VersionID)
			}
		}
	}
	started := &ev.ProcessStarted{
		ProtocolId: p.Plan.ID, ProtocolHash: p.Plan.Hash, IdempotencyKey: c.IdempotencyKey,
		Subject: subject, Skills: c.Skills, DirectoryVersion: c.DirectoryVersion, RunId: c.RunID, StageKey: c.StageKey,
		SubmitterOrganizationIds: organizationIDs,
	}
	if p.Rules().KeepsHistory {
		if err := c.checkHistory(p.Plan); err != nil {
			return err
		}
		started.EarlierProcesses, started.EarlierProcessCount = c.Earlier, c.EarlierCount
		started.Retry, started.EarlierAnswers, started.EarlierReaders = c.Retry, c.EarlierAnswers, c.EarlierReaders
	}
	t.emit(started)
	t.dropAtStart(started)
	t.settle()
	return nil
}

// checkHistory refuses a start whose account of what came before contradicts itself.
func (c Start) checkHistory(plan *Plan) error {
	retried, ids := c.Subject.RetriedProcessId, map[string]bool{}
	for _, answer := range c.EarlierAnswers {
		if ids[answer.AssignmentId] = true; answer.AssignmentId == "" || answer.ProcessId == "" {
			return refusal.InvalidRequest.New("an earlier answer needs its assignment and its process")
		}
	}
	switch {
	case len(c.Earlier) != min(int(c.EarlierCount), history.MaxListed):
		return refusal.InvalidRequest.New("a start lists the latest %d of its earlier processes", history.MaxListed)
	case len(ids) < len(c.EarlierAnswers):
		return refusal.InvalidRequest.New("an earlier answer is listed twice")
	case retried == "" && (c.Retry != nil || len(c.EarlierAnswers)+len(c.EarlierReaders) > 0):
		return refusal.InvalidRequest.New("only a retry has earlier answers")
	case retried != "" && (c.Retry.GetProtocolId() != plan.ID || c.EarlierCount == 0):
		return refusal.InvalidRequest.New("a retry records who asked for it, and the processes before it")
	}
	return nil
}

// ErrStartedDifferently refuses a start that derives this process's id, but whose content differs
// from the recorded start.
func (p *Process) ErrStartedDifferently() error {
	if retried := p.Started.Subject.RetriedProcessId; retried != "" {
		return ErrRetriedDifferently(retried)
	}
	what := "idempotency key"
	if p.Started.IdempotencyKey == "" {
		what = "protocol and subject id"
	}
	return refusal.IdempotencyConflict.New("%s was started with the same %s and different content; name a new idempotency_key for a second review", p.Progress.Id, what)
}

// Parties looks up the users and groups that a subject names. It is the current directory or, in
// an audit, an earlier version of it.
type Parties interface {
	// Has reports whether a user, an organization or a campaign has the id. The prefix says which
	// of the three to look for.
	Has(prefix events.Prefix, id string) bool
}

// CheckParties refuses a subject that names a person, an organization or a
// campaign that the directory lacks.
func CheckParties(dir Parties, subject *ev.Subject) error {
	var problems refusal.Problems
	check := func(path string, prefix events.Prefix, id string) {
		if id != "" && !dir.Has(prefix, id) {
			problems.Add("unknown_id", path, "%s", directory.ErrUnknown(prefix, id).Message)
		}
	}
	check("/subject/submitter_user_id", events.UserID, subject.GetSubmitterUserId())
	check("/subject/organization_id", events.OrganizationID, subject.GetOrganizationId())
	check("/subject/campaign_id", events.CampaignID, subject.GetCampaignId())
	for i, id := range subject.GetConflictedUserIds() {
		check(fmt.Sprintf("/subject/conflicted_user_ids/%d", i), events.UserID, id)
	}
	return problems.Refuse(refusal.InvalidSubject, "the process was not started")
}

// CheckStart returns the subject in the form in which it is recorded, and those of its problems
// that do not depend on the protocol.
func CheckStart(idempotencyKey string, given *ev.Subject) (*ev.Subject, refusal.Problems) {
	var problems refusal.Problems
	problems.Text("/idempotency_key", idempotencyKey, maxKeyLength)
	if given == nil {
		given = new(ev.Subject)
	}
	subject := proto.CloneOf(given)
	subject.Kind = cmp.Or(subject.Kind, "submission")
	problems.RequiredText("/subject/id", subject.Id, maxKeyLength)
	problems.RequiredText("/subject/title", subject.Title, maxTitleLength)
	switch {
	case subject.SubmitterUserId == "" && !subject.NoSubmitter:
		problems.Add("required", "/subject/submitter_user_id", "is required, so that the submitter cannot review their own work; if there is none, set no_submitter")
	case subject.SubmitterUserId != "" && subject.NoSubmitter:
		problems.Add("conflict", "/subject/no_submitter", "cannot be set together with submitter_user_id")
	}
	Canonicalize(&problems, "/subject/prior_scores", &subject.PriorScoresJson)
	Canonicalize(&problems, "/subject/stage_evidence", &subject.StageEvidenceJson)
	if size := len(subject.BodyMd) + len(subject.AttemptNotes) + len(subject.PriorScoresJson) + len(subject.StageEvidenceJson); size > MaxSubjectBytes {
		problems.Add("too_large", "/subject", "its body, notes, scores and evidence are %d bytes, and the limit is %d (128 KiB); attach long material as an artifact", size, MaxSubjectBytes)
	}
	CheckArtifacts(&problems, "/subject/artifacts", subject.Artifacts)
	subject.ConflictedUserIds = checkConflicted(&problems, subject.ConflictedUserIds)
	return subject, problems
}

// checkConflicted returns the ids sorted and without duplicates, so that two starts which differ
// only in their order count as the same start.
func checkConflicted(problems *refusal.Problems, ids []string) []string {
	if len(ids) > MaxConflicted {
		problems.Add("too_many", "/subject/conflicted_user_ids", "has %d users, and the limit is %d", len(ids), MaxConflicted)
		return ids
	}
	for i, id := range ids {
		problems.RequiredText(fmt.Sprintf("/subject/conflicted_user_ids/%d", i), id, maxKeyLength)
	}
	return distinct(ids)
}

func distinct(ids []string) []string { return slices.Compact(slices.Sorted(slices.Values(ids))) }

// CheckArtifacts notes what is wrong with a list of artifacts that stands at path.
func CheckArtifacts(problems *refusal.Problems, path string, artifacts []*ev.Artifact) {
	if len(artifacts) > MaxArtifacts {
		problems.Add("too_many", path, "has %d artifacts, and the limit is %d", len(artifacts), MaxArtifacts)
		return
	}
	for i, artifact := range artifacts {
		at := fmt.Sprintf("%s/%d", path, i)
		problems.RequiredText(at+"/key", artifact.Key, maxKeyLength)
		if strings.ContainsFunc(artifact.Key, unicode.IsControl) {
			problems.Add("invalid", at+"/key", "must not hold control characters")
		}
		if slices.ContainsFunc(artifacts[:i], func(earlier *ev.Artifact) bool { return earlier.Key == artifact.Key }) {
			problems.Add("duplicate", at+"/key", "%.80q is the key of an earlier artifact", artifact.Key)
		}
		if !protocol.IsMediaType(artifact.MediaType) || len(artifact.MediaType) > maxKeyLength {
			problems.Add("invalid", at+"/media_type", "must be a media type, such as application/pdf")
		}
		if !sha256Pattern.MatchString(artifact.Sha256) {
			problems.Add("invalid", at+"/sha256", "must be the file's SHA-256, as 64 lower-case hex digits")
		}
		if artifact.Url != "" && (len(artifact.Url) > maxURLBytes || !protocol.IsAbsoluteURI(artifact.Url)) {
			problems.Add("invalid", at+"/url", "must be an absolute URL of at most %d bytes", maxURLBytes)
		}
		if runsScript(artifact.Url) {
			problems.Add("invalid", at+"/url", "must say where the file is kept; a javascript:, data: or vbscript: URL could run in a reviewer's browser")
		}
	}
}

// checkFit notes where a subject does not suit this protocol.
func (plan *Plan) checkFit(subject *ev.Subject, problems *refusal.Problems) {
	if subject.Kind != plan.SubjectKind {
		problems.Add("wrong_kind", "/subject/kind", "is %.40q, and the protocol reviews a %q", subject.Kind, plan.SubjectKind)
	}
	for _, node := range plan.Nodes {
		if node.Review != nil && node.Review.Eligibility.Rule == protocol.CampaignReviewers && subject.CampaignId == "" {
			problems.Add("required", "/subject/campaign_id", "is required, because node %s is open to the campaign's reviewers", node.ID)
			return
		}
	}
}

func skillsOf(node *protocol.Node) []protocol.Skill {
	if node.Review == nil {
		return nil
	}
	return node.Review.Skills
}

// ResolveSkills returns those of the protocol's skill versions that exist, each once.
func (plan *Plan) ResolveSkills(find func(id string) *ev.Skill) []*ev.Skill {
	var found []*ev.Skill
	for _, node := range plan.Nodes {
		for _, wanted := range skillsOf(node) {
			if skill := find(wanted.VersionID); skill != nil && findSkill(found, wanted.VersionID) == nil {
				found = append(found, skill)
			}
		}
	}
	return found
}

func findSkill(skills []*ev.Skill, id string) *ev.Skill {
	for _, skill := range skills {
		if skill.SkillVersionId == id {
			return skill
		}
	}
	return nil
}
