package web

import (
	"net/http"

	"google.golang.org/protobuf/types/known/structpb"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/web/form"
)

// voteBytes is about how much HTML the history gives to one answer.
const voteBytes = 8 << 10

type pastReview struct {
	*v1.MyAssignment
	// Vote is the short answers of a completed review.
	Vote []*outline
}

func (s *site) history(w http.ResponseWriter, r *http.Request) error {
	listed, err := s.read.ListMyAssignments(r.Context(), &v1.ListMyAssignmentsRequest{PageToken: r.FormValue("page")})
	if err != nil {
		return err
	}
	past, shapes := make([]pastReview, len(listed.Assignments)), map[string]*form.Shape{}
	for i, mine := range listed.Assignments {
		if past[i].MyAssignment = mine; mine.Assignment.Status != aggregate.Answered {
			continue
		}
		v, err := s.openReview(r, mine.Assignment.ProcessId, mine.Assignment.Id)
		if err != nil {
			return err
		}
		if shapes[v.schema()] == nil {
			shapes[v.schema()] = form.ShapeOf(v.schema())
		}
		past[i].Vote = voteOf(v.Assignment.Answer.GetResponse(), shapes[v.schema()])
	}
	return s.render(w, r, page{Template: "history", Title: "History", Tab: "history", Body: struct {
		Reviews       []pastReview
		NextPageToken string
	}{past, listed.NextPageToken}})
}

// voteOf returns the answers that are a choice or a number, or failing that the short texts.
func voteOf(response *structpb.Struct, shape *form.Shape) []*outline {
	votes, short := map[string]*structpb.Value{}, map[string]*structpb.Value{}
	for key, value := range response.GetFields() {
		if !isShort(value) {
			continue
		}
		short[key] = value
		if kind := shape.Member(key).Kind; kind == form.Choice || kind == form.Menu || kind == form.Number {
			votes[key] = value
		}
	}
	if len(votes) == 0 {
		votes = short
	}
	return (&excerpt{left: voteBytes}).object(shape, votes).Members
}
