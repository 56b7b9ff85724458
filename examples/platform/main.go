// Platform is a recipe site with its own users, which has Assize review a recipe.
// It needs ASSIZE_SERVER, and an ASSIZE_TOKEN with the roles author, platform and delegate.
package main

import (
	"context"
	"crypto/rand"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	v1 "github.com/assize/assize/gen/assize/v1"
	rpc "github.com/assize/assize/gen/assize/v1/assizev1connect"
)

//go:embed protocol.yaml
var protocol string

// cooks are the site's own ids for its reviewers.
var cooks = []string{"ana", "ben"}

func main() {
	if err := run(context.Background(), os.Getenv("ASSIZE_SERVER"), os.Getenv("ASSIZE_TOKEN"), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

// bearer sends a token with each request.
type bearer string

func (b bearer) Do(request *http.Request) (*http.Response, error) {
	request.Header.Set("Authorization", "Bearer "+string(b))
	return http.DefaultClient.Do(request)
}

func run(ctx context.Context, server, token string, out io.Writer) error {
	if server == "" || token == "" {
		return errors.New("set ASSIZE_SERVER to an engine's URL, and ASSIZE_TOKEN to a token with the roles author, platform and delegate")
	}
	// Zero lifts Connect's limit of 4 MiB on a reply, which a bundle with long reports can exceed.
	client := connect.NewClient(connecthttp.NewTransport(bearer(token), server, connecthttp.WithReadMaxBytes(0)))
	if err := syncPeople(ctx, rpc.NewDirectoryServiceClient(client)); err != nil {
		return err
	}
	published, err := rpc.NewProtocolServiceClient(client).PublishProtocol(ctx, &v1.PublishProtocolRequest{Slug: "recipe", Source: protocol})
	if err != nil {
		return err
	}

	// The feed's first message says that it is live. A real platform stores each
	// message's cursor, and resumes from it.
	feed, err := rpc.NewFeedServiceClient(client).Watch(ctx, &v1.WatchRequest{Filter: &v1.FeedFilter{SourceId: published.Protocol.Id}})
	if err != nil {
		return err
	}
	defer feed.Close()
	if _, err := feed.Receive(); err != nil {
		return err
	}

	started, err := rpc.NewProcessServiceClient(client).StartProcess(ctx, &v1.StartProcessRequest{
		ProtocolId: published.Protocol.Id,
		Subject: &v1.Subject{
			Id: "recipe-" + rand.Text(), Title: "Flatbread", BodyMd: "Knead flour, water and salt. Rest, roll and fry.",
			SubmitterUserId: "sam", CampaignId: "kitchen", // the site's own ids
		},
	})
	if err != nil {
		return err
	}

	for {
		message, err := feed.Receive()
		if err != nil {
			return err
		}
		event := message.Event.GetFields()
		data := event["data"].GetStructValue().GetFields()
		if data["process_id"].GetStringValue() != started.Process.Id {
			continue
		}
		switch event["type"].GetStringValue() {
		case "assize.node.opened":
			for _, cook := range cooks {
				if err := review(ctx, rpc.NewReviewServiceClient(client), cook, started.Process.Id, data["node_id"].GetStringValue(), out); err != nil {
					return err
				}
			}
		case "assize.process.ended":
			fmt.Fprintln(out, "outcome:", data["outcome"].GetStringValue())
			return nil
		}
	}
}

// syncPeople is safe to repeat, such as at each sign-in: only changes are recorded.
func syncPeople(ctx context.Context, directory rpc.DirectoryServiceClient) error {
	users := []*v1.SyncUserRequest{{ExternalId: "sam", DisplayName: "sam", Roles: []string{"submitter"}}}
	for _, cook := range cooks {
		users = append(users, &v1.SyncUserRequest{ExternalId: cook, DisplayName: cook, Roles: []string{"reviewer"}})
	}
	if _, err := directory.SyncUsers(ctx, &v1.SyncUsersRequest{Users: users}); err != nil {
		return err
	}
	_, err := directory.SyncCampaign(ctx, &v1.SyncCampaignRequest{ExternalId: "kitchen", Name: "Test kitchen", ReviewerExternalIds: cooks})
	return err
}

// review stands for the site's own page, which shows a cook the bundle and takes their answer.
func review(ctx context.Context, reviews rpc.ReviewServiceClient, cook, processID, nodeID string, out io.Writer) error {
	ctx, call := connect.NewClientContext(ctx)
	call.RequestHeader().Set("Assize-Act-As", cook)
	claim, err := reviews.ClaimReview(ctx, &v1.ClaimReviewRequest{ProcessId: processID, NodeId: nodeID})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "%s reviews %q\n", cook, claim.Bundle.Subject.Title)
	_, err = reviews.SubmitReview(ctx, &v1.SubmitReviewRequest{ProcessId: processID, AssignmentId: claim.Assignment.Id, ResponseJson: `{"worked": true}`})
	return err
}
