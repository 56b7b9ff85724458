package server

import (
	"context"
	"time"
)

const (
	// quietCommits is the backlog below which no progress is shown, because the view catches up too quickly.
	quietCommits     = 1000
	progressInterval = 100 * time.Millisecond
	lagInterval      = 5 * time.Second
)

// syncShowingProgress waits for the view, and says how far it has got if it has far to go.
func (s *Server) syncShowingProgress(ctx context.Context) error {
	lag, err := s.view.Lag(ctx)
	if err != nil {
		return err
	}
	if lag.CommitsBehind < quietCommits && !s.options.Rebuild {
		return s.view.Sync(ctx)
	}
	show, interval := s.options.Progress, progressInterval
	if show == nil {
		interval, show = lagInterval, func(done, total uint64) { s.options.Logger.Info("building the view", "commits", done, "of", total) }
	}
	synced := make(chan error, 1)
	go func() { synced <- s.view.Sync(ctx) }()
	for ticks := time.Tick(interval); ; {
		show(min(s.view.Position(), lag.LogSequence), lag.LogSequence)
		select {
		case err := <-synced:
			if err == nil {
				show(lag.LogSequence, lag.LogSequence)
			}
			return err
		case <-ticks:
		}
	}
}

// logLag warns for as long as the view lacks a commit that the log had an interval ago.
func (s *Server) logLag() {
	var earlierHead uint64
	s.every(lagInterval, "read how far the log reaches", func(ctx context.Context) error {
		lag, err := s.view.Lag(ctx)
		if err != nil {
			return err
		}
		if lag.ViewSequence < earlierHead {
			s.options.Logger.Warn("the view is behind the log", "commits_behind", lag.CommitsBehind, "view", lag.ViewSequence, "log", lag.LogSequence)
		}
		earlierHead = lag.LogSequence
		return nil
	})
}
