package query

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/aggregate/run"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/projection"
)

// The types of event in the feed.
const (
	NodeOpened   = "assize.node.opened"
	ProcessEnded = "assize.process.ended"
	RunEnded     = "assize.run.ended"
)

const feedPage = 256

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

	NodeID   string    `json:"node_id,omitempty"`
	Seats    uint32    `json:"seats,omitempty"`
	Deadline time.Time `json:"deadline,omitzero"`
}

// Matches reports whether a filter selects the event.
func (e *Event) Matches(filter *v1.FeedFilter) bool {
	return (len(filter.GetTypes()) == 0 || slices.Contains(filter.Types, e.Type)) &&
		slices.Contains([]string{"", e.Data.ProtocolID, e.Data.ContractID}, filter.GetSourceId())
}

// CheckFeedFilter refuses a filter that names something unknown, or that would
// tell a reviewer which branches running processes have taken.
func (s *Service) CheckFeedFilter(ctx context.Context, filter *v1.FeedFilter) error {
	for _, name := range filter.GetTypes() {
		if name != NodeOpened && name != ProcessEnded && name != RunEnded {
			return refusal.InvalidRequest.New("there is no event type %.60q; the types are %s, %s and %s", name, NodeOpened, ProcessEnded, RunEnded)
		}
	}
	if len(filter.GetTypes()) == 0 || slices.Contains(filter.Types, NodeOpened) {
		if err := identity.RequireUnblinded(ctx, directory.Platform, "a feed that includes "+NodeOpened); err != nil {
			return err
		}
	}
	if events.ContractID.Fits(filter.GetSourceId()) {
		_, err := s.Contract(ctx, filter.SourceId)
		return err
	}
	return s.checkNamed(ctx, filter.GetSourceId(), "")
}

func (s *Service) feedCursor(place projection.Place) string {
	return s.Reader.Log.ID() + "-" + strconv.FormatUint(uint64(place), 10)
}

// FeedStart returns the cursor before the first event.
func (s *Service) FeedStart() string { return s.feedCursor(0) }

// FeedRejoin returns where to go on from a stale cursor and miss nothing: where
// this log left the cursor's, or else the start.
func (s *Service) FeedRejoin(stale string) string {
	logID, _, _ := strings.Cut(stale, "-")
	if shared, isAncestor := s.Reader.Log.Shares(logID); isAncestor {
		return s.feedCursor(projection.PlaceAfter(shared))
	}
	return s.FeedStart()
}

// FeedEnd returns the cursor after every event so far.
func (s *Service) FeedEnd(ctx context.Context) (string, error) {
	head, err := s.Reader.Log.Head(ctx)
	return s.feedCursor(projection.PlaceAfter(head)), err
}

func (s *Service) feedPlace(ctx context.Context, cursor string) (projection.Place, error) {
	logID, digits, _ := strings.Cut(cursor, "-")
	number, err := strconv.ParseUint(digits, 10, 62)
	if err != nil {
		return 0, refusal.InvalidRequest.New("%.80q is not a cursor that the feed gave", cursor)
	}
	place, head := projection.Place(number), s.View.Position()
	if place.Seq() > head {
		if head, err = s.Reader.Log.Head(ctx); err != nil {
			return 0, err
		}
	}
	if shared, isAncestor := s.Reader.Log.Shares(logID); isAncestor {
		if place.Seq() <= shared {
			return place, nil
		}
		return 0, refusal.StaleCursor.New("the engine was restored from a backup older than that cursor, so events that you saw may have been undone; "+
			"go on from the cursor %s, where the backup ends", s.FeedRejoin(cursor))
	}
	if logID != s.Reader.Log.ID() || place.Seq() > head {
		return 0, refusal.StaleCursor.New("that cursor is of another log; start again from the start, and pass over the ids that you have seen")
	}
	return place, nil
}

// Feed returns the next events after a cursor, and the cursor to go on from.
// It does not wait, and checks no role: that is for whoever delivers them.
func (s *Service) Feed(ctx context.Context, cursor string) (list []*Event, next string, err error) {
	after, err := s.feedPlace(ctx, cursor)
	if err != nil {
		return nil, "", err
	}
	found, through, err := s.View.Feed(ctx, after, feedPage)
	if err != nil {
		return nil, "", err
	}
	for _, announcement := range found {
		event := &Event{SpecVersion: "1.0", ContentType: "application/json", Cursor: s.feedCursor(announcement.Place)}
		if announcement.RunID != "" {
			err = s.describeRun(ctx, event, announcement.RunID)
		} else {
			err = s.describeProcess(ctx, event, announcement)
		}
		if err != nil {
			return nil, "", err
		}
		// An ending's id covers its head, so that one decided again after a restore is a new event.
		event.ID = events.EventID.Derive(event.Data.ProcessID, event.Data.RunID, event.Data.NodeID, event.Time.Format(time.RFC3339Nano), event.Data.HeadHash)
		event.Subject = event.Data.SubjectID
		list = append(list, event)
	}
	return list, s.feedCursor(through), nil
}

// AwaitFeed waits until there may be events after a cursor.
func (s *Service) AwaitFeed(ctx context.Context, cursor string) error {
	after, err := s.feedPlace(ctx, cursor)
	if err != nil {
		return err
	}
	return s.View.AwaitFeed(ctx, after)
}

func (s *Service) describeProcess(ctx context.Context, event *Event, announcement projection.Announcement) error {
	progress := announcement.Progress
	event.Source = fmt.Sprint("/assize/protocols/", progress.ProtocolId)
	event.Data = EventData{
		ProcessID: progress.Id, RunID: progress.RunId, ProtocolID: progress.ProtocolId, ProtocolHash: progress.ProtocolHash,
		SubjectID: progress.Subject.GetId(), SubjectTitle: progress.Subject.GetTitle(), CampaignID: progress.Subject.GetCampaignId(),
	}
	if data := &event.Data; announcement.NodeID == "" {
		event.Type, event.Time = ProcessEnded, progress.EndedAt.AsTime()
		data.Status, data.Outcome, data.Reason, data.HeadHash = events.Word(progress.Status), events.Word(progress.Outcome), progress.Reason, announcement.Head.Hex()
		return nil
	}
	plan, err := s.Reader.Plan(ctx, progress.ProtocolId)
	if err != nil {
		return err
	}
	node := progress.Nodes[plan.Node(announcement.NodeID).Index]
	event.Type, event.Time = NodeOpened, node.Deadline.AsTime().Add(-plan.Deadline)
	event.Data.NodeID, event.Data.Seats, event.Data.Deadline = node.Id, node.Seats, node.Deadline.AsTime()
	return nil
}

func (s *Service) describeRun(ctx context.Context, event *Event, id string) error {
	ended, err := s.Reader.Run(ctx, id, nil)
	if err != nil {
		return err
	}
	subject := ended.Started.Subject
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
