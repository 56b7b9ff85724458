package cli_test

import (
	"bufio"
	"encoding/csv"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
)

// tutorialPapers are the kinds of paper in the folder: the votes in the order given, and the outcome.
var tutorialPapers = []struct {
	votes   []string
	outcome string
}{
	{[]string{"pass", "pass", "pass"}, "accept"},
	{[]string{"pass", "fail", "pass"}, "accept"},
	{[]string{"fail", "uncertain", "fail"}, "reject"},
	{[]string{"pass", "fail", "uncertain", "pass"}, "accept"},
	{[]string{"pass", "uncertain", "uncertain", "fail"}, "reject"},
}

func readCSV(t *testing.T, path string) (rows []map[string]string) {
	t.Helper()
	records := Must(csv.NewReader(strings.NewReader(strings.TrimPrefix(string(Must(os.ReadFile(path))(t)), "\uFEFF"))).ReadAll())(t)
	for _, record := range records[1:] {
		row := map[string]string{}
		for i, heading := range records[0] {
			row[heading] = record[i]
		}
		rows = append(rows, row)
	}
	return rows
}

func fenced(language, text string) (content string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(text, -1) {
		content += match[1]
	}
	return strings.TrimSpace(content)
}

// follow does as a part of the tutorial says: it puts the YAML line in the protocol, runs the
// commands, and compares what they print.
func follow(t *testing.T, dir, part string) {
	t.Helper()
	if line := fenced("yaml", part); line != "" {
		source := string(Must(os.ReadFile(filepath.Join(dir, "screening.yaml")))(t))
		key, _, _ := strings.Cut(line, ":")
		writeFiles(t, dir, map[string]string{"screening.yaml": strings.Replace(source, regexp.MustCompile(key+":.*").FindString(source), line, 1)})
	}
	if output := mustRun(t, dir, strings.TrimPrefix(fenced("sh", part), "engine serve")); strings.Contains(output, "warning") || !strings.Contains(output, fenced("text", part)) {
		t.Fatalf("%s\nprinted\n%s", part, output[max(0, len(output)-1000):])
	}
}

func TestTutorial(t *testing.T) {
	t.Parallel()
	page, dir := string(Must(os.ReadFile("../../docs/tutorial.md"))(t)), t.TempDir()
	files, kinds := map[string]string{"people.csv": fenced("csv", page)}, map[string]int{}
	for i := range 200 {
		name := fmt.Sprintf("paper-%03d.pdf", i)
		files["papers/"+name], kinds[name] = fmt.Sprintf("%%PDF-1.4\n%% paper %d\n%%%%EOF\n", i), i%len(tutorialPapers)
	}
	writeFiles(t, dir, files)
	before, after, _ := strings.Cut(page, "## Follow it")
	setup := strings.Split(fenced("sh", before), "\n")
	if len(setup) > 6 {
		t.Fatalf("the setup takes %d commands", len(setup))
	}

	admin, client := serveIn(t, dir, setup[0])
	follow(t, dir, before)

	var colleagues []*Client
	for _, person := range readCSV(t, filepath.Join(dir, "links.csv")) {
		browser := &http.Client{Jar: Must(cookiejar.New(nil))(t)}
		response, err := browser.PostForm(person["link"], nil)
		if err != nil {
			t.Fatal(err)
		}
		body := string(Must(io.ReadAll(response.Body))(t))
		if _ = response.Body.Close(); response.StatusCode != http.StatusOK || response.Request.URL.Path != "/reviews" || !strings.Contains(body, person["name"]) {
			t.Fatalf("%s was not signed in: %s\n%s", person["name"], response.Status, body)
		}
		colleagues = append(colleagues, client(Must(admin.CreateToken(t.Context(), &v1.CreateTokenRequest{UserId: person["id"]}))(t).Token))
	}
	if len(colleagues) != 12 {
		t.Fatalf("%d links were printed", len(colleagues))
	}
	for _, colleague := range colleagues[:2] { // Ana and Ben
		reviewAll(t, colleague)
	}
	corrections, end, _ := strings.Cut(after, "## Get the spreadsheet")
	parts := strings.Split(corrections, "\n### ")
	if len(parts) != 6 {
		t.Fatalf("the tutorial has %d corrections", len(parts)-1)
	}
	const jo = 9
	for _, part := range parts {
		if strings.Contains(part, "deactivate Jo") {
			Must(colleagues[jo].ClaimNextReview(t.Context(), new(v1.ClaimNextReviewRequest)))(t)
		}
		follow(t, dir, part)
	}
	screenAll(t, slices.Delete(colleagues, jo, jo+1), kinds)

	follow(t, dir, end+"```sh\nengine audit\n```")
	for _, row := range readCSV(t, filepath.Join(dir, "results.csv")) {
		kind, expected := kinds[row["subject_id"]]
		delete(kinds, row["subject_id"])
		var votes []string
		experts := 0
		for heading, cell := range row {
			if strings.HasSuffix(heading, "_vote") && cell != "" {
				votes = append(votes, cell)
			}
			if cell == "Kim" || cell == "Lou" {
				experts++
			}
		}
		slices.Sort(votes)
		if want := tutorialPapers[kind]; !expected || row["outcome"] != want.outcome || experts != len(want.votes)-3 || !slices.Equal(votes, slices.Sorted(slices.Values(want.votes))) {
			t.Fatalf("got %v, want %v", row, want)
		}
	}
	if len(kinds) > 0 {
		t.Errorf("%d papers have no row", len(kinds))
	}
}

// reviewAll has one colleague pass every paper.
func reviewAll(t *testing.T, colleague *Client) {
	for _, seat := range Must(colleague.PickReview(t.Context(), &v1.PickReviewRequest{PageSize: 1000}))(t).Seats {
		claim := Must(colleague.ClaimReview(t.Context(), &v1.ClaimReviewRequest{ProcessId: seat.ProcessId, NodeId: seat.NodeId}))(t)
		Must(colleague.SubmitReview(t.Context(), &v1.SubmitReviewRequest{
			ProcessId: seat.ProcessId, AssignmentId: claim.Assignment.Id, ResponseJson: Pass, RationaleMd: "I read it.",
		}))(t)
	}
}

// screenAll has everyone review until nothing is left. It does so twice, because the
// experts' seats open only after the panels have answered.
func screenAll(t *testing.T, colleagues []*Client, kinds map[string]int) {
	var mu sync.Mutex
	given := map[string]int{}
	work := func(colleague *Client) error {
		for {
			claim, err := colleague.ClaimNextReview(t.Context(), &v1.ClaimNextReviewRequest{})
			if err != nil || claim.NoSeat != nil {
				return err
			}
			paper := claim.Bundle.Subject.Title
			mu.Lock()
			vote := tutorialPapers[kinds[paper]].votes[given[paper]]
			given[paper]++
			mu.Unlock()
			if _, err := colleague.SubmitReview(t.Context(), &v1.SubmitReviewRequest{
				ProcessId: claim.Assignment.ProcessId, AssignmentId: claim.Assignment.Id, ResponseJson: fmt.Sprintf(`{"verdict":%q}`, vote), RationaleMd: "I read it.",
			}); err != nil {
				return err
			}
		}
	}
	for range 2 {
		var everyone errgroup.Group
		for _, colleague := range colleagues {
			everyone.Go(func() error { return work(colleague) })
		}
		if err := everyone.Wait(); err != nil {
			t.Fatal(err)
		}
	}
}

func writeFiles(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	for name, content := range files {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

// shell returns a script that finds this build as engine, and no engine but the one serving dir.
func shell(dir, script string) *exec.Cmd {
	command := exec.Command("sh", "-ec", script)
	command.Dir, command.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "GOCOVERDIR=" + os.Getenv("GOCOVERDIR"), "GORACE=atexit_sleep_ms=0"}
	return command
}

func mustRun(t *testing.T, dir, script string) string {
	t.Helper()
	output, err := shell(dir, script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

// serveIn runs a serve command in dir until the test ends. It returns the admin's client, and a maker of others.
func serveIn(t *testing.T, dir, command string, env ...string) (admin *Client, client func(token string) *Client) {
	serve := shell(dir, "exec "+command+" --listen 127.0.0.1:0")
	serve.Env = append(serve.Env, env...)
	output := Must(serve.StdoutPipe())(t)
	if err := serve.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = serve.Process.Kill()
		_ = serve.Wait()
	})
	url := strings.TrimSpace(strings.TrimPrefix(Must(bufio.NewReader(output).ReadString('\n'))(t), "Serving on "))
	client = func(token string) *Client { return NewClient(func() string { return url }, strings.TrimSpace(token)) }
	return client(string(Must(os.ReadFile(filepath.Join(dir, "assize-data", server.AdminTokenFile)))(t))), client
}
