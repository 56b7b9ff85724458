package aggregate

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	ev "github.com/assize/assize/gen/assize/events/v1"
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
	// MaxFields bounds a subject's fields, and apart from them its metadata.
	MaxFields        = 200
	maxOrganizations = 2000
	maxKeyLength     = 255
	maxTitleLength   = 500
	maxURLBytes      = 2048
)

var sha256Pattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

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
	if size += checkFields(&problems, subject); size > MaxSubjectBytes {
		problems.Add("too_large", "/subject", "its body, fields, metadata, notes, scores and evidence are %d bytes, and the limit is %d (128 KiB); attach long material as an artifact", size, MaxSubjectBytes)
	}
	CheckArtifacts(&problems, "/subject/artifacts", subject.Artifacts)
	subject.ConflictedUserIds = checkConflicted(&problems, subject.ConflictedUserIds)
	return subject, problems
}

// checkFields checks the names of a subject's fields and metadata, and returns the size of both.
func checkFields(problems *refusal.Problems, subject *ev.Subject) (size int) {
	if count := max(len(subject.Fields), len(subject.Metadata)); count > MaxFields {
		problems.Add("too_many", "/subject", "has %d fields or entries of metadata, and the limit is %d of each", count, MaxFields)
		return 0
	}
	for i, field := range subject.Fields {
		path := fmt.Sprintf("/subject/fields/%d/name", i)
		if problems.RequiredText(path, field.Name, maxKeyLength); slices.ContainsFunc(subject.Fields[:i], func(earlier *ev.Field) bool { return earlier.Name == field.Name }) {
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
