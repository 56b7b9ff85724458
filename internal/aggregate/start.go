package aggregate

import (
	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/history"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
)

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

// Follow records in the start the earlier processes of its subject's history.
func (c *Start) Follow(earlier history.History) {
	c.Earlier, c.EarlierCount = earlier.Recorded(), uint32(len(earlier))
}

// Consult records in the start what the directory says of the submitter, and of the authors of
// earlier answers.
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
	// A run's subject was checked when the run started. Refusing its stage for evidence that was
	// reported since would leave the run waiting for ever.
	if p.Rules().AvoidsRepeats && c.RunID == "" && len(problems) == 0 {
		p.Plan.checkSendable(subject.Artifacts, c.Skills, &problems)
	}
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
		ids[answer.AssignmentId] = true
		if answer.AssignmentId == "" || answer.ProcessId == "" {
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
