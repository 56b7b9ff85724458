package remote_test

import (
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/remote"
	. "github.com/assize/assize/internal/server/servertest"
)

func TestAReplyOverConnectsDefaultLimitIsRead(t *testing.T) {
	t.Parallel()
	const answers, defaultLimit = 8, 4 << 20
	e := Start(t)
	id := e.Begin(e.Publish(strings.Replace(PanelOf(25), "independent: true", "independent: false", 1)), &v1.Subject{Id: "long"})
	for _, reviewer := range e.Reviewers(answers) {
		e.Review(reviewer, id, "panel", fmt.Sprintf(`{"verdict":"pass","data":[%s1]}`, strings.Repeat("1,", 60_000)))
	}
	api := remote.NewClient(remote.Target{URL: e.URL(), Token: e.User("Last").Token})
	claimed := Must(api.Reviews.ClaimNextReview(t.Context(), new(v1.ClaimNextReviewRequest)))(t)
	if size := proto.Size(claimed); len(claimed.GetBundle().GetReports()) != answers || size <= defaultLimit {
		t.Errorf("the reply has %d reports in %d bytes", len(claimed.GetBundle().GetReports()), size)
	}
}
