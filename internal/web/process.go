package web

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/audit"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/query"
	"github.com/assize/assize/internal/web/form"
)

type processView struct {
	organizer
	*v1.Process
	Protocol *protocol.Protocol
	// Replay is nil for a reader who is not an auditor, and if the commits do not follow from the rules.
	Replay *v1.ReplayProcessResponse
	Graph  graph
	Check  check
	// Names holds the names of its reviewers and of those who retried it, by id.
	Names      map[string]string
	Submitter  string
	Claims     []claim
	Materials  []preview
	Background []*part

	timeMark string
}

// claim is an assignment with its reviewer's name and, if it was completed, the report.
type claim struct {
	*v1.Assignment
	*organizer
	Name, Seat string
	Report     *part
	// Model, Responder and Failed describe a hosted assignment.
	Model, Responder, Failed string
	// Reply is what a model sent that was not a valid answer.
	Reply *part
}

// check is what the server found when it verified its own record.
type check struct {
	Key  string
	Head *v1.RecordHead
	// Unchecked is why there was no record to verify, and Failure why it did not verify.
	Unchecked, Failure string
}

// An accountPiece is some words of a sentence, or an instant in it.
type accountPiece struct {
	Words string
	Time  *timestamppb.Timestamp
}

// markTime writes an instant between two random marks, so that Pieces can find it and no user's text
// can imitate it.
func (v *processView) markTime(at time.Time) string {
	return v.timeMark + at.UTC().Format(time.RFC3339) + v.timeMark
}

// Pieces splits a sentence of the replay, so that its instants are shown like all others on the page.
func (v *processView) Pieces(sentence string) (pieces []accountPiece) {
	for i, text := range strings.Split(sentence, v.timeMark) {
		if at, err := time.Parse(time.RFC3339, text); i%2 == 1 && err == nil {
			pieces = append(pieces, accountPiece{Time: timestamppb.New(at)})
		} else {
			pieces = append(pieces, accountPiece{Words: text})
		}
	}
	return pieces
}

// process serves the page of a process, and the page of each of its parts. A reader who is not an
// auditor gets no explanation, timeline, materials or record.
func (s *site) process(w http.ResponseWriter, r *http.Request) (err error) {
	ctx, id, view := r.Context(), r.PathValue("process"), &processView{timeMark: rand.Text()}
	if view.organizer, err = s.organizer(ctx); err != nil {
		return err
	}
	if view.Audits {
		view.Replay, err = s.read.ReplayWithTimes(ctx, &v1.ReplayProcessRequest{ProcessId: id}, view.markTime)
		if err != nil && !errors.Is(err, refusal.Blinded) && !errors.Is(err, refusal.LogDamaged) { // a damaged process is the one that an auditor most needs to see
			return err
		}
	}
	closed := errors.Is(err, refusal.Blinded)
	if view.Process = view.Replay.GetProcess(); view.Process == nil {
		got, err := s.read.GetProcess(ctx, &v1.GetProcessRequest{ProcessId: id})
		if err != nil {
			return err
		}
		view.Process = got.Process
	}
	p := page{Template: "process", Title: view.Subject.Title, Tab: view.tab(), Body: view}
	if closed || view.Sight == access.Outline || view.Sight == access.Nodes {
		if p.Template = "closed"; strings.HasPrefix(r.URL.Path, "/audit/") { // under /progress the reader gets all that GetProcess would give
			p.Status = http.StatusForbidden
		}
		return s.render(w, r, p)
	}
	long, err := s.describe(r, view)
	if err != nil {
		return err
	}
	if r.PathValue("part") != "" {
		return s.showPart(w, r, long, p)
	}
	long.layOut()
	view.Graph, view.Materials = graphOf(view.Protocol, view.Process), s.previews(r, long.materials)
	if view.Audits {
		if view.Check, err = s.verify(r, view.Id); err != nil {
			_, view.Check.Unchecked = s.explain(r, err)
		}
	}
	return s.render(w, r, p)
}

// describe adds the protocol, the people and the claims to a view, and returns its parts.
func (s *site) describe(r *http.Request, view *processView) (long *parts, err error) {
	ctx := r.Context()
	long = &parts{page: view.ProcessURL + view.Id}
	if view.Audits {
		listed, err := s.read.ListMaterials(ctx, &v1.ListMaterialsRequest{ProcessId: view.Id})
		if err != nil {
			return nil, err
		}
		long.materials = listed.Materials
	}
	if view.Protocol, err = s.protocol(ctx, view.ProtocolId); err != nil {
		return nil, err
	}
	if id := view.Subject.SubmitterUserId; id != "" {
		if view.Submitter, err = s.read.Identity.Name(ctx, id); err != nil {
			return nil, err
		}
	}
	if view.Names, err = s.read.NamesIn(ctx, view.Process); err != nil {
		return nil, err
	}
	view.Background = long.addBackground(view.Subject.PriorScores, view.Subject.StageEvidence)
	shapes := map[string]*form.Shape{}
	for i, assignment := range view.Assignments {
		node := view.Protocol.Node(assignment.NodeId)
		shown := claim{Assignment: assignment, organizer: &view.organizer, Seat: fmt.Sprintf("%s, seat %d", nodeTitle(node), assignment.Seat)}
		shown.Model, shown.Failed = aggregate.DescribeModel(assignment.Hosted), aggregate.DescribeFailure(assignment.Failure)
		shown.Name, shown.Responder = view.Names[assignment.UserId], aggregate.DescribeResponder(assignment.Usage.GetResponder())
		if assignment.Answer != nil {
			if shapes[node.ID] == nil {
				shapes[node.ID] = form.ShapeOf(string(node.Review.Rubric.ResponseSchema))
			}
			shown.Report = long.addAnswer(fmt.Sprint("report-", i+1), shown.Seat, assignment.Answer, shapes[node.ID])
		}
		if reply := assignment.Failure.GetReply(); reply != "" {
			shown.Reply = long.addValue(fmt.Sprint("reply-", i+1), shown.Seat, structpb.NewStringValue(reply))
		}
		view.Claims = append(view.Claims, shown)
	}
	return long, nil
}

// verify checks the very bytes that a download gives, as `engine verify` would.
func (s *site) verify(r *http.Request, processID string) (check, error) {
	export, err := s.read.Export(r.Context(), &v1.ExportRecordRequest{ProcessId: processID}, false)
	if err != nil {
		return check{}, err
	}
	keys, err := s.read.ListKeys(r.Context(), new(v1.ListKeysRequest))
	if err != nil {
		return check{}, err
	}
	return checkRecord(export, keys.PublicKey)
}

func checkRecord(export *query.Export, key string) (check, error) {
	var file bytes.Buffer
	if err := export.Write(&file); err != nil {
		return check{}, err
	}
	found := check{Key: key, Head: export.Record.Head}
	parsed, err := audit.ReadRecord(&file)
	if err == nil {
		_, err = audit.Verify(parsed, publiclog.Trust{Key: key})
	}
	if err != nil {
		found.Failure = sentence(err.Error())
	}
	return found, nil
}
