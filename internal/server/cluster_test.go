package server_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/cookiejar"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"connectrpc.com/connect/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/signing"
	"github.com/assize/assize/internal/store/storetest"
)

// startTogether starts one engine for each key file at the same moment, and returns the first admin's token too.
func startTogether(t *testing.T, natsURL string, keyFiles ...string) (engines []*server.Server, failures []error, token string) {
	t.Helper()
	engines, failures = make([]*server.Server, len(keyFiles)), make([]error, len(keyFiles))
	var dirs, tokens []string
	var starting sync.WaitGroup
	for i, keyFile := range keyFiles {
		options := server.Options{DataDir: t.TempDir(), Listen: "127.0.0.1:0", NATSURL: natsURL, KeyFile: keyFile}
		dirs = append(dirs, options.DataDir)
		starting.Go(func() { engines[i], failures[i] = server.Start(t.Context(), options) })
	}
	starting.Wait()
	for i, dir := range dirs {
		if engines[i] != nil {
			t.Cleanup(func() { Must(0, engines[i].Close())(t) })
		}
		if text, err := os.ReadFile(filepath.Join(dir, server.AdminTokenFile)); err == nil {
			tokens = append(tokens, strings.TrimSpace(string(text)))
		}
	}
	if len(tokens) != 1 {
		t.Fatalf("%d engines have an admin token, after %v", len(tokens), failures)
	}
	return engines, failures, tokens[0]
}

func TestAnEngineThatLosesTheRaceForTheFirstKeySaysWhatToCopy(t *testing.T) {
	t.Parallel()
	_, failures, _ := startTogether(t, storetest.Server(t), "", "")
	if err := errors.Join(failures...); (failures[0] == nil) == (failures[1] == nil) || !errors.Is(err, signing.ErrWrongKey) {
		t.Errorf("the engines started with %v", failures)
	}
}

// This test does not run in parallel, because a cluster chooses its ports before it takes them.
func TestEnginesStartedTogetherOnAnEmptyClusterActAsOne(t *testing.T) {
	var urls []string
	for _, srv := range storetest.Cluster(t) {
		urls = append(urls, srv.ClientURL())
	}
	keyFile, ctx := filepath.Join(t.TempDir(), signing.KeyFile), t.Context()
	engines, failures, token := startTogether(t, strings.Join(urls, ","), keyFile, keyFile)
	Must(0, errors.Join(failures...))(t)
	one, other := NewClient(engines[0].URL, token), NewClient(engines[1].URL, token)
	ana := Must(one.CreateUser(ctx, &v1.CreateUserRequest{DisplayName: "Ana"}))(t).User.Id
	issued := Must(other.CreateToken(ctx, &v1.CreateTokenRequest{UserId: ana}))(t)
	protocolID := Must(one.PublishProtocol(ctx, &v1.PublishProtocolRequest{Slug: "panel", Source: PanelOf(1)}))(t).Protocol.Id

	t.Run("a query includes the last write through another engine", func(t *testing.T) {
		for i := range 20 {
			writer, reader := []*Client{one, other}[i%2], []*Client{other, one}[i%2]
			subject := &v1.Subject{Id: strings.Repeat("s", i+1), Title: "S", NoSubmitter: true}
			Must(writer.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: protocolID, Subject: subject}))(t)
			Must(writer.CreateUser(ctx, &v1.CreateUserRequest{DisplayName: "Ben"}))(t)
			users := Must(reader.ListUsers(ctx, &v1.ListUsersRequest{PageSize: 100}))(t).Users
			processes := Must(reader.ListProcesses(ctx, &v1.ListProcessesRequest{PageSize: 100}))(t).Processes
			if len(processes) != i+1 || len(users) != i+3 {
				t.Fatalf("after %d of each, the other engine lists %d processes and %d users besides the first two", i+1, len(processes), len(users)-2)
			}
		}
	})

	t.Run("a reviewer is offered a seat as soon as another engine adds them to its pool", func(t *testing.T) {
		forCampaigns := strings.Replace(PanelOf(1), "any_participant", "campaign_reviewers", 1)
		protocolID := Must(one.PublishProtocol(ctx, &v1.PublishProtocolRequest{Slug: "campaign", Source: forCampaigns}))(t).Protocol.Id
		campaign := Must(one.CreateCampaign(ctx, &v1.CreateCampaignRequest{Name: "Spring"}))(t).Campaign.Id
		Must(one.StartProcess(ctx, &v1.StartProcessRequest{ProtocolId: protocolID, Subject: &v1.Subject{Id: "c", Title: "C", NoSubmitter: true, CampaignId: campaign}}))(t)
		offered := func() bool {
			return Must(NewClient(engines[1].URL, issued.Token).PickReview(ctx, &v1.PickReviewRequest{CampaignId: campaign}))(t).NoSeat == nil
		}
		before := offered()
		Must(one.UpdateCampaignReviewers(ctx, &v1.UpdateCampaignReviewersRequest{CampaignId: campaign, AddUserIds: []string{ana}}))(t)
		if after := offered(); before || !after {
			t.Errorf("offered before: %v, and after: %v", before, after)
		}
	})

	t.Run("both sign with the key in the file", func(t *testing.T) {
		key := Must(signing.OpenSigner(keyFile, ""))(t).Key().Public
		for _, engine := range engines {
			reviewer := NewClient(engine.URL, issued.Token)
			held := Must(reviewer.ClaimNextReview(ctx, new(v1.ClaimNextReviewRequest)))(t).Assignment
			receipt := Must(reviewer.SubmitReview(ctx, &v1.SubmitReviewRequest{ProcessId: held.ProcessId, AssignmentId: held.Id, ResponseJson: Pass}))(t).Receipt
			if !strings.Contains(receipt.String(), key) {
				t.Errorf("the receipt %v is not signed by %s", receipt, key)
			}
		}
	})

	t.Run("a session opened on one engine is open on the other", func(t *testing.T) {
		browser := &http.Client{Jar: Must(cookiejar.New(nil))(t)} // cookies do not tell ports apart
		page := func(ctx context.Context, method, url string) string {
			response, err := browser.Do(Must(http.NewRequestWithContext(ctx, method, url, nil))(t))
			if err != nil {
				t.Fatal(err)
			}
			defer response.Body.Close()
			return string(Must(io.ReadAll(response.Body))(t))
		}
		if strings.Contains(page(ctx, http.MethodGet, engines[1].URL()+"/reviews"), "Ana") {
			t.Fatal("the page names Ana before she signs in")
		}
		page(ctx, http.MethodPost, Must(one.CreateSignInLink(ctx, &v1.CreateSignInLinkRequest{UserId: ana}))(t).Url)
		if shown := page(ctx, http.MethodGet, engines[1].URL()+"/reviews"); !strings.Contains(shown, "Ana") {
			t.Errorf("the other engine shows\n%s", shown)
		}
	})

	t.Run("a call that begins a second after a revocation is refused", func(t *testing.T) {
		elsewhere := NewClient(engines[1].URL, issued.Token)
		Must(elsewhere.ListMyAssignments(ctx, new(v1.ListMyAssignmentsRequest)))(t)
		Must(one.RevokeToken(ctx, &v1.RevokeTokenRequest{TokenId: issued.TokenInfo.Id}))(t)
		// A slow machine only makes the last call later, so it cannot fail this.
		for promised := time.Now().Add(time.Second); time.Now().Before(promised); {
			if _, err := elsewhere.GetCaller(ctx, new(v1.GetCallerRequest)); err != nil {
				break
			}
		}
		Refused(elsewhere.GetCaller(ctx, new(v1.GetCallerRequest)))(t, connect.CodeUnauthenticated, "unauthenticated")
	})
}
