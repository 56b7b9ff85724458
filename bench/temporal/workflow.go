package main

import (
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/assize/assize/bench/panel"
)

const refusedType = "Refused"

// Panel is one review process. Validators refuse without writing history.
func Panel(ctx workflow.Context, start panel.Start) (string, error) {
	var (
		s        panel.State
		stopHold [panel.Seats]workflow.CancelFunc
	)
	claim := func(ctx workflow.Context, c panel.Claim) (panel.Reply, error) {
		i, err := s.SeatToClaim(c)
		if err != nil {
			return panel.Reply{}, refused(i, err)
		}
		s.Seats[i].Reviewer = c.Reviewer
		ctx, stopHold[i] = workflow.WithCancel(ctx)
		workflow.Go(ctx, func(ctx workflow.Context) {
			err := workflow.Sleep(ctx, time.Duration(start.HoldMS)*time.Millisecond)
			if err == nil && s.Seats[i].Verdict == "" {
				s.Seats[i] = panel.Seat{}
			}
		})
		return panel.Reply{Seat: i}, nil
	}
	submit := func(_ workflow.Context, r panel.Response) (panel.Reply, error) {
		i, err := s.SeatToAnswer(r)
		if err != nil {
			return panel.Reply{}, refused(i, err)
		}
		stopHold[i]()
		s.Answer(i, r.Verdict)
		return panel.Reply{Seat: i, Outcome: s.Outcome}, nil
	}

	if err := workflow.SetQueryHandler(ctx, "status", func() (panel.Reply, error) {
		return panel.Reply{Outcome: s.Outcome}, nil
	}); err != nil {
		return "", err
	}
	if err := workflow.SetUpdateHandlerWithOptions(ctx, "claim", claim, workflow.UpdateHandlerOptions{
		Validator: func(c panel.Claim) error { return refused(s.SeatToClaim(c)) },
	}); err != nil {
		return "", err
	}
	if err := workflow.SetUpdateHandlerWithOptions(ctx, "submit", submit, workflow.UpdateHandlerOptions{
		Validator: func(r panel.Response) error { return refused(s.SeatToAnswer(r)) },
	}); err != nil {
		return "", err
	}

	deadline := time.Duration(start.DeadlineMS) * time.Millisecond
	decided, err := workflow.AwaitWithTimeout(ctx, deadline, func() bool { return s.Outcome != "" })
	if err != nil {
		return "", err
	}
	if !decided {
		s.Outcome = "inconclusive"
	}
	err = workflow.Await(ctx, func() bool { return workflow.AllHandlersFinished(ctx) })
	return s.Outcome, err
}

func refused(_ int, err error) error {
	if err == nil {
		return nil
	}
	return temporal.NewApplicationError(err.Error(), refusedType)
}
