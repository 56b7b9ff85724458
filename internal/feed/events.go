package feed

import (
	"context"
	"fmt"
	"slices"
	"time"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/catalog"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/repository"
)

// The types of event in the feed.
var (
	NodeOpened   = access.NodeOpened.Name
	ProcessEnded = access.ProcessEnded.Name
	RunEnded     = access.RunEnded.Name
)

// Event is a CloudEvents 1.0 event, which encoding/json writes in that
// standard's JSON format. It holds no reviewer's identity or answer, and is the
// same each time that it is sent.
type Event struct {
	SpecVersion string    `json:"specversion"`
	ID          string    `json:"id"`
	Source      string    `json:"source"`
	Type        string    `json:"type"`
	Subject     string    `json:"subject"`
	Time        time.Time `json:"time"`
	ContentType string    `json:"datacontenttype"`
	Data        EventData `json:"data"`

	// Cursor resumes the feed after this event.
	Cursor string `json:"-"`
	// One of these is what the event is about.
	progress *v1.Process
	run      *run.Run
}

// EventData is what an event says. Each type sets the fields that it has.
type EventData struct {
	ProcessID    string `json:"process_id,omitempty"`
	RunID        string `json:"run_id,omitempty"`
	SubjectID    string `json:"subject_id"`
	SubjectTitle string `json:"subject_title"`
	CampaignID   string `json:"campaign_id,omitempty"`
	ProtocolID   string `json:"protocol_id,omitempty"`
	ProtocolHash string `json:"protocol_hash,omitempty"`
	ContractID   string `json:"contract_id,omitempty"`
	ContractHash string `json:"contract_hash,omitempty"`

	Status   string `json:"status,omitempty"`
	Outcome  string `json:"outcome,omitempty"`
	Reason   string `json:"reason,omitempty"`
	StageKey string `json:"stage_key,omitempty"`
	HeadHash string `json:"head_hash,omitempty"`

	// The subject's history, as the process's own commits give it. Answers are named by their assignments.
	EarlierProcessIDs    []string `json:"earlier_process_ids,omitempty"`
	RetriedProcessID     string   `json:"retried_process_id,omitempty"`
	RetriedBy            string   `json:"retried_by_user_id,omitempty"`
	RetryReason          string   `json:"retry_reason,omitempty"`
	ReplacedByProcessID  string   `json:"replaced_by_process_id,omitempty"`
	ReplacedBy           string   `json:"replaced_by_user_id,omitempty"`
	CarriedAssignmentIDs []string `json:"carried_assignment_ids,omitempty"`
	DroppedAssignmentIDs []string `json:"dropped_assignment_ids,omitempty"`

	NodeID   string    `json:"node_id,omitempty"`
	Seats    uint32    `json:"seats,omitempty"`
	Deadline time.Time `json:"deadline,omitzero"`
}

// Matches reports whether a filter selects the event.
func (e *Event) Matches(filter *v1.FeedFilter) bool {
	return (len(filter.GetTypes()) == 0 || slices.Contains(filter.Types, e.Type)) &&
		slices.Contains([]string{"", e.Data.ProtocolID, e.Data.ContractID}, filter.GetSourceId())
}

// Shows reports whether a reader may have an event that was just read. They get
// none about a process or a run that they see only in outline.
func (s *Service) Shows(ctx context.Context, reader access.Caller, event *Event) (bool, error) {
	if allowed := reader.May(access.Row(access.FeedEvent, event.Type)) == nil; !allowed {
		return false, nil
	}
	var sight access.Sight
	var err error
	if event.run != nil {
		sight, err = s.View.AsSaved(reader).RunSight(ctx, event.run)
	} else {
		sight, err = s.View.AsSaved(reader).Sight(ctx, event.progress)
	}
	return err == nil && sight.Level != access.Outline, err
}

// CheckFilter refuses a filter that names something unknown, or that selects a
// type of event which the caller may not have.
func (s *Service) CheckFilter(ctx context.Context, caller access.Caller, filter *v1.FeedFilter) error {
	for _, name := range filter.GetTypes() {
		if name != NodeOpened && name != ProcessEnded && name != RunEnded {
			return refusal.InvalidRequest.New("there is no event type %.60q; the types are %s, %s and %s", name, NodeOpened, ProcessEnded, RunEnded)
		}
	}
	if err := checkTypes(caller, filter); err != nil {
		return err
	}
	if events.ContractID.Fits(filter.GetSourceId()) {
		_, err := repository.Listed(ctx, s.Repository, (*catalog.State).Contracts, filter.SourceId)
		return err
	}
	return s.Repository.CheckNamed(ctx, filter.GetSourceId(), "")
}

func checkTypes(caller access.Caller, filter *v1.FeedFilter) error {
	for _, row := range access.Table(access.FeedEvent) {
		if len(filter.GetTypes()) == 0 || slices.Contains(filter.Types, row.Name) {
			if err := caller.May(row); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Service) describeProcess(ctx context.Context, event *Event, announcement projection.Announcement) error {
	progress := announcement.Progress
	event.progress = progress
	event.Source = fmt.Sprint("/assize/protocols/", progress.ProtocolId)
	event.Data = EventData{
		ProcessID: progress.Id, RunID: progress.RunId, ProtocolID: progress.ProtocolId, ProtocolHash: progress.ProtocolHash,
		SubjectID: progress.Subject.GetId(), SubjectTitle: progress.Subject.GetTitle(), CampaignID: progress.Subject.GetCampaignId(),
		EarlierProcessIDs: progress.EarlierProcessIds, RetriedProcessID: progress.Subject.GetRetriedProcessId(),
		RetriedBy: progress.Retry.GetUserId(), RetryReason: progress.Retry.GetReason(),
	}
	if data := &event.Data; announcement.NodeID == "" {
		event.Type, event.Time = ProcessEnded, progress.EndedAt.AsTime()
		data.Status, data.Outcome, data.Reason, data.HeadHash = events.Word(progress.Status), events.Word(progress.Outcome), progress.Reason, announcement.Head.Hex()
		if aggregate.AwaitsSuccessor(progress) {
			data.ReplacedByProcessID, data.ReplacedBy = aggregate.SuccessorID(progress.Id), progress.ReplacingRetry.UserId
		}
		for _, answer := range progress.EarlierAnswers {
			if answer.Carried {
				data.CarriedAssignmentIDs = append(data.CarriedAssignmentIDs, answer.AssignmentId)
			} else if answer.DropCause != 0 {
				data.DroppedAssignmentIDs = append(data.DroppedAssignmentIDs, answer.AssignmentId)
			}
		}
		return nil
	}
	plan, err := s.Repository.Plan(ctx, progress.ProtocolId)
	if err != nil {
		return err
	}
	node := progress.Nodes[plan.Node(announcement.NodeID).Index]
	event.Type, event.Time = NodeOpened, node.Deadline.AsTime().Add(-plan.Deadline)
	event.Data.NodeID, event.Data.Seats, event.Data.Deadline = node.Id, node.Seats, node.Deadline.AsTime()
	return nil
}

func (s *Service) describeRun(ctx context.Context, event *Event, id string) error {
	ended, err := s.Repository.Run(ctx, id, nil)
	if err != nil {
		return err
	}
	subject := ended.Started.Subject
	event.run = ended.Run
	event.Type, event.Time, event.Source = RunEnded, ended.Updated.AsTime(), fmt.Sprint("/assize/contracts/", ended.ContractID)
	event.Data = EventData{
		RunID: id, ContractID: ended.ContractID, ContractHash: ended.Contract.Hash, SubjectID: subject.Id, SubjectTitle: subject.Title, CampaignID: subject.CampaignId,
		Status: events.Word(ended.Status), Reason: ended.Reason, StageKey: ended.Current().Key, HeadHash: ended.At.Hex(),
	}
	if ended.Status != run.Cancelled {
		event.Data.Outcome = event.Data.Status
	}
	return nil
}
