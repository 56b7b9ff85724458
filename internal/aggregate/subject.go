package aggregate

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
)

// Limits on a subject. Together they keep the first commit inside the log's message limit.
const (
	// MaxSubjectBytes bounds the body, fields, metadata, notes, prior scores and stage evidence together.
	MaxSubjectBytes = 128 << 10
	MaxArtifacts    = 100
	MaxConflicted   = 2000
	// maxFields bounds the number of a subject's fields, and separately that of its metadata's entries.
	maxFields        = 200
	maxOrganizations = 2000
	maxKeyLength     = 255
	maxTitleLength   = 500
	maxURLBytes      = 2048
)

// Summary returns a subject without its texts and artifacts, and with the
// submitter's organizations that its start found.
func Summary(subject *ev.Subject, organizationIDs ...string) *v1.Subject {
	return &v1.Subject{
		Id: subject.GetId(), Kind: subject.GetKind(), Title: subject.GetTitle(),
		SubmitterUserId: subject.GetSubmitterUserId(), NoSubmitter: subject.GetNoSubmitter(),
		OrganizationId: subject.GetOrganizationId(), CampaignId: subject.GetCampaignId(),
		ConflictedUserIds: subject.GetConflictedUserIds(), AuditedProcessId: subject.GetAuditedProcessId(),
		RetriedProcessId: subject.GetRetriedProcessId(), SubmitterOrganizationIds: organizationIDs,
	}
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
	size := len(subject.BodyMd) + len(subject.AttemptNotes) + len(subject.PriorScoresJson) + len(subject.StageEvidenceJson)
	size += checkFields(&problems, subject)
	if size > MaxSubjectBytes {
		problems.Add("too_large", "/subject", "its body, fields, metadata, notes, scores and evidence are %d bytes, and the limit is %d (128 KiB); attach long material as an artifact", size, MaxSubjectBytes)
	}
	CheckArtifacts(&problems, "/subject/artifacts", subject.Artifacts)
	subject.ConflictedUserIds = checkConflicted(&problems, subject.ConflictedUserIds)
	return subject, problems
}

// checkFields checks the names of a subject's fields and metadata, and returns the size of both.
func checkFields(problems *refusal.Problems, subject *ev.Subject) (size int) {
	if count := max(len(subject.Fields), len(subject.Metadata)); count > maxFields {
		problems.Add("too_many", "/subject", "has %d fields or entries of metadata, and the limit is %d of each", count, maxFields)
		return 0
	}
	for i, field := range subject.Fields {
		path := fmt.Sprintf("/subject/fields/%d/name", i)
		problems.RequiredText(path, field.Name, maxKeyLength)
		if slices.ContainsFunc(subject.Fields[:i], func(earlier *ev.Field) bool { return earlier.Name == field.Name }) {
			problems.Add("duplicate", path, "%.80q is the name of an earlier field", field.Name)
		}
		size += len(field.Name) + len(field.Text)
	}
	for _, name := range slices.Sorted(maps.Keys(subject.Metadata)) {
		if strings.TrimSpace(name) == "" || utf8.RuneCountInString(name) > maxKeyLength {
			problems.Add("invalid", "/subject/metadata", "has the name %.80q, and a name must have 1 to %d characters", name, maxKeyLength)
		}
		size += len(name) + len(subject.Metadata[name])
	}
	return size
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
