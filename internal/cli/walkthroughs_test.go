package cli_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/xuri/excelize/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
	. "github.com/assize/assize/internal/server/servertest"
)

// walkthrough returns a section of the page, cut in two after its first commands.
func walkthrough(t *testing.T, heading string) (setup, rest string) {
	_, section, _ := strings.Cut(string(Must(os.ReadFile("../../docs/walkthroughs.md"))(t)), "## "+heading)
	section, _, _ = strings.Cut(section, "\n## ")
	cut := strings.LastIndex(section, "```sh")
	return section[:cut], section[cut:]
}

func TestScreeningReferences(t *testing.T) {
	t.Parallel()
	setup, rest := walkthrough(t, "Screen references")
	dir, references := t.TempDir(), ""
	for i := range 50 {
		references += fmt.Sprintf("TY  - JOUR\nTI  - Trial %d\nAU  - Author, A.\nPY  - 2020\nJO  - Trials\nDO  - 10.1000/%[1]d\nAB  - =1+1 *adults*\nER  - \n\n", i)
	}
	writeFiles(t, dir, map[string]string{"team.csv": fenced("csv", setup), "search.ris": references})
	admin, client := serveIn(t, dir, "engine serve")
	follow(t, dir, setup)
	passes := map[string]func(trial int) bool{
		"Ana": func(i int) bool { return i < 25 }, "Ben": func(i int) bool { return i < 20 || i >= 40 }, "Kim": func(int) bool { return false },
	}
	for _, person := range readCSV(t, filepath.Join(dir, "links.csv")) {
		me := client(Must(admin.CreateToken(t.Context(), &v1.CreateTokenRequest{UserId: person["id"]}))(t).Token)
		for {
			claim := Must(me.ClaimNextReview(t.Context(), new(v1.ClaimNextReviewRequest)))(t)
			if claim.NoSeat != nil {
				break
			}
			if subject := claim.Bundle.Subject; subject.Fields[0].Text != "=1+1 *adults*" || strings.Contains(subject.String(), "Author") {
				t.Fatalf("the reviewer sees %v", subject)
			}
			response := map[bool]string{true: Pass, false: Fail}[passes[person["name"]](Must(strconv.Atoi(strings.TrimPrefix(claim.Bundle.Subject.Title, "Trial ")))(t))]
			Must(me.SubmitReview(t.Context(), &v1.SubmitReviewRequest{ProcessId: claim.Assignment.ProcessId, AssignmentId: claim.Assignment.Id, ResponseJson: response}))(t)
		}
	}
	follow(t, dir, rest)
	rows := Must(Must(excelize.OpenFile(filepath.Join(dir, "screened.xlsx")))(t).GetRows("Sheet1"))(t)
	for _, row := range rows[1:] {
		cell := func(heading string) string { return row[slices.Index(rows[0], heading)] }
		trial := Must(strconv.Atoi(strings.TrimPrefix(cell("metadata_doi"), "10.1000/")))(t)
		if (cell("outcome") == "accept") != (trial < 20) || cell("metadata_journal") != "Trials" || len(rows) != 51 {
			t.Fatalf("one of %d rows is %q", len(rows), row)
		}
	}
}

func TestCheckingAModelJudge(t *testing.T) {
	t.Parallel()
	setup, rest := walkthrough(t, "Check a model judge")
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		prompt, _ := io.ReadAll(r.Body) // a short prompt gets the wrong verdict
		verdict := "pass"
		if bytes.Contains(prompt, []byte("Sydney")) {
			verdict = "fail"
		} else if bytes.Contains(prompt, []byte("Middlemarch")) {
			verdict = "uncertain"
		}
		ModelSays(fmt.Sprintf(`{"response":{"verdict":%q},"rationale_md":"So I recall."}`, verdict), "end_turn")(w, r)
	}))
	t.Cleanup(provider.Close)
	dir := t.TempDir()
	writeFiles(t, dir, map[string]string{"outputs.csv": fenced("csv", setup)})
	admin, _ := serveIn(t, dir, "engine serve", "ANTHROPIC_API_KEY=test", "ANTHROPIC_BASE_URL="+provider.URL)
	mustRun(t, dir, fenced("sh", setup))
	Await(t, "the judge", func() bool {
		return !slices.ContainsFunc(Must(admin.ListOpenNodes(t.Context(), new(v1.ListOpenNodesRequest)))(t).Nodes, (*v1.OpenNode).GetHosted)
	})
	follow(t, dir, rest)
	for _, row := range readCSV(t, filepath.Join(dir, "judged.csv")) {
		if row["judge_1_model"] != "claude-opus-5" || row["judge_1_input_tokens"] != "120" || row["judge_1_output_tokens"] != "45" || row["metadata_right"] == "" {
			t.Errorf("got %v", row)
		}
	}
}
