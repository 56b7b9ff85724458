package cli

import (
	"context"
	"strings"

	eventsv1 "github.com/assize/assize/gen/assize/events/v1"
	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/remote"
)

type reviewSubmitCmd struct {
	Which myAssignment `embed:""`

	Response         string   `short:"r" xor:"response" placeholder:"YAML" help:"The response, in YAML or JSON. It must meet the rubric's schema."`
	ResponseFile     string   `short:"f" xor:"response" placeholder:"FILE" help:"The same from a file, or - for standard input."`
	Rationale        string   `xor:"rationale" placeholder:"TEXT" help:"The justification that you want read, in Markdown."`
	RationaleFile    string   `xor:"rationale" placeholder:"FILE" help:"The same from a file, or - for standard input."`
	Confidence       *float64 `placeholder:"NUMBER" help:"From 0 to 1."`
	Citations        []string `name:"cite" sep:"none" placeholder:"URI" help:"A URI, or a JSON object with uri, locator and quote. Repeat it for each citation."`
	Assistance       string   `placeholder:"PROVIDER/MODEL" help:"Declare the agent that helped you."`
	AssistanceConfig string   `placeholder:"JSON" help:"How that agent was run, in YAML or JSON."`
}

func (*reviewSubmitCmd) Help() string {
	return `An answer is permanent. A refused one leaves the seat yours, and repeating an accepted one records nothing.

Example:

	engine review submit rpr_... -r 'verdict: pass' --rationale "It matches the source."`
}

func (c *reviewSubmitCmd) Validate() error {
	if c.Response == "" && c.ResponseFile == "" {
		return usageErrorf("give the response: pass --response or --response-file")
	}
	return nil
}

func (c *reviewSubmitCmd) Run(ctx context.Context, a *app, api *remote.Client) error {
	req, err := c.request(a)
	if err != nil {
		return err
	}
	if req.AssignmentId, err = c.Which.resolve(ctx, api); err != nil {
		return err
	}
	res, err := api.Reviews.SubmitReview(ctx, req)
	return a.show(res, err, func() {
		a.out.Linef("Recorded your answer on the node %s, as %s.", res.GetAssignment().GetNodeId(), res.GetAssignment().GetId())
		a.hint("Take another seat", "review", "next")
	})
}

func (c *reviewSubmitCmd) request(a *app) (*assizev1.SubmitReviewRequest, error) {
	req := &assizev1.SubmitReviewRequest{ProcessId: c.Which.Process, Confidence: c.Confidence}
	var err error
	if req.Assistance, err = c.assistance(a); err != nil {
		return nil, err
	}
	if req.ResponseJson, err = c.response(a); err != nil {
		return nil, err
	}
	if req.RationaleMd, err = a.textOrFile(c.Rationale, c.RationaleFile); err != nil {
		return nil, err
	}
	for _, text := range c.Citations {
		citation := &eventsv1.Citation{Uri: text}
		if strings.HasPrefix(text, "{") {
			if err := a.decode(input{"--cite", []byte(text)}, citation); err != nil {
				return nil, err
			}
		}
		req.Citations = append(req.Citations, citation)
	}
	return req, nil
}

func (c *reviewSubmitCmd) response(a *app) (string, error) {
	in := input{"--response", []byte(c.Response)}
	if c.ResponseFile != "" {
		var err error
		if in, err = a.readWhole(c.ResponseFile, maxInputBytes); err != nil {
			return "", err
		}
	}
	text, err := a.toJSON(in)
	return string(text), err
}

func (c *reviewSubmitCmd) assistance(a *app) (declared *assizev1.Assistance, err error) {
	if c.Assistance != "" || c.AssistanceConfig != "" {
		provider, model, ok := strings.Cut(c.Assistance, "/")
		if !ok {
			return nil, usageErrorf("--assistance must be PROVIDER/MODEL, not %q", c.Assistance)
		}
		declared = &assizev1.Assistance{Provider: provider, Model: model}
		declared.Config, err = a.value("--assistance-config", c.AssistanceConfig)
	}
	return declared, err
}
