package feed

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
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
	SeatReopened = access.SeatReopened.Name
	ProcessEnded = access.ProcessEnded.Name
	StageStarted = access.StageStarted.Name
	RunEnded     = access.RunEnded.Name
)

// types names each kind of the view's announcements.
var types = map[projection.FeedKind]string{
	projection.NodeOpened: NodeOpened, projection.SeatReopened: SeatReopened, projection.ProcessEnded: ProcessEnded,
	projection.StageStarted: StageStarted, projection.RunEnded: RunEnded,
}

// MediaType is that of an event in JSON.
const MediaType = "application/cloudevents+json"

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
	HeadHash string `json:"head_hash,omitempty"`

	StageKey   string `json:"stage_key,omitempty"`
	StageKind  string `json:"stage_kind,omitempty"`
	StageTitle string `json:"stage_title,omitempty"`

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

// IsEnding reports whether a type of event tells that a process or a run has ended. Any other tells
// of work to do, and is of no use once the process or the run is over.
func IsEnding(eventType string) bool { return eventType == ProcessEnded || eventType == RunEnded }

// Shows reports whether a reader may have an event that was just read. They get none about a process
// or a run that they see only in outline, and no seat's reopening unless they see who holds the seats.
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
	return err == nil && sight.Level != access.Outline && (event.Type != SeatReopened || sight.ShowsReviewers()), err
}

// CheckFilter refuses a filter that names something unknown, or that selects a
// type of event which the caller may not have.
func (s *Service) CheckFilter(ctx context.Context, caller access.Caller, filter *v1.FeedFilter) error {
	known := slices.Sorted(maps.Values(types))
	for _, name := range filter.GetTypes() {
		if !slices.Contains(known, name) {
			return refusal.InvalidRequest.New("there is no event type %.60q; the types are %s", name, strings.Join(known, ", "))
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

// describe returns the event of an announcement.
func (s *Service) describe(ctx context.Context, announcement projection.Announcement) (event *Event, err error) {
	event = &Event{SpecVersion: "1.0", Type: types[announcement.Kind], Time: announcement.Time, ContentType: "application/json", Cursor: s.cursorAt(announcement.Place)}
	if announcement.RunID != "" {
		err = s.describeRun(ctx, event, announcement)
	} else {
		err = s.describeProcess(ctx, event, announcement)
	}
	data := &event.Data
	event.Subject = data.SubjectID
	if event.Type == SeatReopened || event.Type == StageStarted {
		// The salt tells apart two commits of one instant, and keeps the id from confirming a guess at the event.
		event.ID = events.EventID.Derive(string(announcement.Salt), announcement.Name)
	} else {
		// An ending's id includes the head hash, so a process that ends again after a restore gives a new event.
		event.ID = events.EventID.Derive(data.ProcessID, data.RunID, data.NodeID, event.Time.Format(time.RFC3339Nano), data.HeadHash)
	}
	return event, err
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
	if data := &event.Data; event.Type == ProcessEnded {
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
	node := progress.Nodes[plan.Node(announcement.Name).Index]
	event.Data.NodeID, event.Data.Seats, event.Data.Deadline = node.Id, node.Seats, node.Deadline.AsTime()
	if event.Type == SeatReopened {
		event.Data.Seats, event.Data.Reason = announcement.Seats, announcement.Reason
	} else {
		event.Time = event.Data.Deadline.Add(-plan.Deadline)
	}
	return nil
}

func (s *Service) describeRun(ctx context.Context, event *Event, announcement projection.Announcement) error {
	read, err := s.Repository.Run(ctx, announcement.RunID, nil)
	if err != nil {
		return err
	}
	subject, data := read.Started.Subject, &event.Data
	event.run, event.Source = read.Run, fmt.Sprint("/assize/contracts/", read.ContractID)
	*data = EventData{
		RunID: read.ID, ContractID: read.ContractID, ContractHash: read.Contract.Hash, SubjectID: subject.Id, SubjectTitle: subject.Title, CampaignID: subject.CampaignId,
	}
	if event.Type == RunEnded {
		data.Status, data.Reason, data.StageKey, data.HeadHash = events.Word(read.Status), read.Reason, read.Current().Key, read.At.Hex()
		if read.Status != run.Cancelled {
			data.Outcome = data.Status
		}
		return nil
	}
	for _, stage := range read.Stages {
		if stage.Key == announcement.Name {
			data.StageKey, data.StageKind, data.StageTitle, data.ProcessID = stage.Key, stage.Kind, stage.Title, stage.ProcessID
			return nil
		}
	}
	return fmt.Errorf("the view says that stage %s of %s has started, and the log does not", announcement.Name, read.ID)
}
