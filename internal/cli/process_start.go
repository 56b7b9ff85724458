package cli

import (
	"context"

	"google.golang.org/protobuf/proto"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/events"
)

type processStartCmd struct {
	Protocol nonEmpty   `arg:"" help:"A protocol's id or slug."`
	Start    startFlags `embed:""`
}

// startFlags describe the subject of a process or a run.
type startFlags struct {
	Subject       string `placeholder:"FILE" help:"The whole subject in YAML or JSON, with the API's field names. The flags below override it."`
	SubjectID     string `placeholder:"ID" help:"Your own id for the subject."`
	Title         string `placeholder:"TEXT" help:"The subject's title."`
	Body          string `xor:"body" placeholder:"TEXT" help:"The subject's text, in Markdown."`
	BodyFile      string `xor:"body" placeholder:"FILE" help:"The same from a file, or - for standard input."`
	Submitter     string `xor:"submitter" user:"" placeholder:"USER" help:"Who submitted it."`
	NoSubmitter   bool   `xor:"submitter" help:"Nobody submitted it."`
	Org           string `placeholder:"ORG" help:"The submitter's organization: an id or a name."`
	Campaign      string `placeholder:"CAMPAIGN" help:"The campaign whose reviewers may sit: an id or a name."`
	Kind          string `placeholder:"KIND" help:"submission (the default), problem_proposal or campaign_proposal."`
	AttemptNotes  string `placeholder:"TEXT" help:"Notes on earlier attempts."`
	PriorScores   string `placeholder:"JSON" help:"Earlier scores, in YAML or JSON."`
	StageEvidence string `placeholder:"JSON" help:"Evidence of earlier stages, in YAML or JSON."`
	Key           string `placeholder:"KEY" help:"An idempotency key. Name a new one to review the same subject again."`

	Conflicted []string `user:"" placeholder:"USER" help:"People who may not review it, added to those in the file."`

	Files attachments `embed:""`
}

func (c *startFlags) AfterApply(a *app) error {
	c.Campaign, c.Org = a.groupID(events.CampaignID, c.Campaign), a.groupID(events.OrganizationID, c.Org)
	return nil
}

func (*processStartCmd) Help() string {
	return `Repeating a start gives the process that exists. The subject's text is permanent.

Example:

	engine process start escalation --subject-id summary-7 --title "A summary" \
	  --body-file summary.md --submitter usr_... --campaign cmp_...`
}

func (c *processStartCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	subject, err := c.Start.subject(a)
	if err != nil {
		return err
	}
	protocolID, err := resolveProtocol(ctx, api, c.Protocol)
	if err != nil {
		return err
	}
	if err := c.Start.Files.addTo(ctx, a, api, subject); err != nil {
		return err
	}
	res, err := api.Processes.StartProcess(ctx, &assizev1.StartProcessRequest{ProtocolId: protocolID, IdempotencyKey: c.Start.Key, Subject: subject})
	return a.show(res, err, func() {
		a.warn(res.GetWarnings())
		process := res.GetProcess()
		if res.GetCreated() {
			a.created(process.GetId(), "Started the process.")
		} else {
			a.created(process.GetId(), "This process already exists (%s). To review the subject again, pass a new --key.", processStatusText(process))
		}
		a.hint("Follow it", "process", "get", process.GetId())
	})
}

func (c *startFlags) subject(a *app) (*assizev1.Subject, error) {
	if c.Subject == "" && c.SubjectID == "" {
		return nil, usageErrorf("name the subject: pass --subject-id and the other flags, or --subject FILE")
	}
	subject := new(assizev1.Subject)
	if c.Subject != "" {
		in, err := a.readWhole(c.Subject, maxInputBytes)
		if err != nil {
			return nil, err
		}
		if err := a.decode(in, subject); err != nil {
			return nil, err
		}
	}
	body, err := a.textOrFile(c.Body, c.BodyFile)
	if err != nil {
		return nil, err
	}
	proto.Merge(subject, &assizev1.Subject{
		Id: c.SubjectID, Title: c.Title, BodyMd: body, Kind: c.Kind, AttemptNotes: c.AttemptNotes,
		SubmitterUserId: c.Submitter, NoSubmitter: c.NoSubmitter, OrganizationId: c.Org, CampaignId: c.Campaign,
		ConflictedUserIds: c.Conflicted,
	})
	// Merging would blend these with the file's values, where a flag must replace them.
	if c.PriorScores != "" {
		if subject.PriorScores, err = a.value("--prior-scores", c.PriorScores); err != nil {
			return nil, err
		}
	}
	if c.StageEvidence != "" {
		subject.StageEvidence, err = a.value("--stage-evidence", c.StageEvidence)
	}
	return subject, err
}
