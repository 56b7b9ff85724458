package server

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/assize/assize/internal/api"
	"github.com/assize/assize/internal/backup"
	"github.com/assize/assize/internal/command"
	"github.com/assize/assize/internal/crash"
	"github.com/assize/assize/internal/feed"
	"github.com/assize/assize/internal/hosted"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/mail"
	"github.com/assize/assize/internal/material"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/query"
	"github.com/assize/assize/internal/report"
	"github.com/assize/assize/internal/repository"
	"github.com/assize/assize/internal/signing"
	"github.com/assize/assize/internal/store"
)

// openLog reads the directory and the catalog. An engine then makes sure that it has the log's key,
// raises the log's format, and records a restore. That comes before any stream is upgraded, so that
// an older engine refuses the log and never serves from half of what it stored.
func (s *Server) openLog(ctx context.Context, st *store.Store, readOnly bool) (*repository.Repository, *signing.Service, error) {
	o, repo := s.options, repository.New(st.Log(), s.options.Now)
	if err := errors.Join(repo.Directory.Refresh(ctx), repo.Catalog.Refresh(ctx)); err != nil {
		return nil, nil, err
	}
	signer, err := signing.Open(ctx, repo, cmp.Or(o.KeyFile, s.dataFile(signing.KeyFile)))
	if err != nil || readOnly {
		return repo, signer, err
	}
	commands := &command.Service{Repository: repo, Signing: signer}
	if err := commands.EnsureKey(ctx, o.ReplaceLostKey); err != nil {
		return nil, nil, err
	}
	if o.ReplaceLostKey {
		o.Logger.Warn("--replace-lost-key or ASSIZE_REPLACE_LOST_KEY is set; unset it now, or any later start that lacks the key will replace it again")
	}
	if err := commands.RaiseFormat(ctx); err != nil {
		return nil, nil, err
	}
	return repo, signer, commands.RecordRestore(ctx)
}

func (s *Server) openReadSide(ctx context.Context, st *store.Store, readOnly bool) error {
	o := s.options
	repo, signer, err := s.openLog(ctx, st, readOnly)
	if err != nil {
		return err
	}
	people, err := identity.Open(ctx, st, repo, o.Now)
	if err != nil {
		return err
	}
	drafts, err := material.OpenDrafts(ctx, st)
	if err != nil {
		return err
	}
	files, err := material.Open(ctx, st, o.DataDir, cmp.Or(o.MaxArtifactBytes, material.DefaultMaxBytes))
	if err != nil {
		return err
	}
	if o.Rebuild {
		if err := os.RemoveAll(s.dataFile(projection.File)); err != nil {
			return err
		}
	}
	if s.view, err = projection.Open(ctx, o.DataDir, repo, o.Logger); err != nil {
		return err
	}
	s.onClose(s.view.Close)
	checkpoints, err := signing.OpenCheckpoints(ctx, st, signer, s.view, signing.CheckpointOptions{Policy: o.WitnessPolicy, Shared: o.NATSURL != "", Projector: readOnly, Logger: o.Logger})
	if err != nil {
		return err
	}
	s.use = api.UseCases{
		Queries: &query.Service{
			Repository: repo, View: s.view, Identity: people, Signing: signer, Checkpoints: checkpoints, Files: files, Drafts: drafts, Now: o.Now,
			PublicURL: cmp.Or(strings.TrimRight(o.PublicURL, "/"), s.url),
		},
		Reports: &report.Service{Repository: repo, View: s.view, Identity: people, Now: o.Now},
		Feed:    &feed.Service{Repository: repo, View: s.view, Identity: people, Now: o.Now},
		Backups: &backup.Service{Store: st, View: s.view, Identity: people, Signing: signer, DataDir: o.DataDir, Now: o.Now},
	}

	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.workers, s.working = errgroup.WithContext(running)
	s.onClose(func() error {
		stop()
		_ = s.workers.Wait() // Wait and catchUp report a worker's failure
		return nil
	})
	s.workers.Go(func() error { return s.view.Run(s.working) })
	return nil
}

func (s *Server) openWriteSide(ctx context.Context, st *store.Store) error {
	read := s.use.Queries
	erasures, err := st.Bucket(ctx, "erasures")
	if err != nil {
		return err
	}
	s.use.Commands = &command.Service{
		Repository: read.Repository, View: read.View, Identity: read.Identity, Signing: read.Signing, Files: read.Files, Drafts: read.Drafts, Erasures: erasures,
		Now: read.Now, Logger: s.options.Logger, PublicURL: read.PublicURL, MaxClaims: cmp.Or(s.options.MaxClaims, command.DefaultMaxClaims),
	}
	if err := s.ensureAdmin(ctx); err != nil {
		return err
	}
	s.use.Mail = mail.New(s.options.MailServer, read, s.use.Reports, s.options.Logger)
	s.work(s.use.Commands.RunTimers)
	s.work(hosted.New(s.use.Commands, s.options.Hosted, s.options.Logger).Run)
	s.every(time.Hour, "finish erasures", s.use.Commands.FinishErasures)
	s.every(time.Hour, "erase spent drafts", s.use.Commands.SweepDrafts)
	s.every(time.Hour, "delete expired links", read.Identity.SweepMailedLinks)
	s.every(time.Hour, "free interrupted uploads", read.Files.SweepUploads)
	return nil
}

// work starts a worker that runs until the server stops.
func (s *Server) work(run func(context.Context)) {
	s.workers.Go(func() error {
		run(s.working)
		return nil
	})
}

// every runs a chore at once and then at each interval, and logs its failures.
func (s *Server) every(interval time.Duration, what string, chore func(context.Context) error) {
	s.workers.Go(func() error {
		for ticks := time.Tick(interval); ; {
			if err := crash.Contain(func() error { return chore(s.working) })(); err != nil && s.working.Err() == nil {
				s.options.Logger.Warn("could not "+what+"; it will be tried again", "cause", err)
			}
			select {
			case <-s.working.Done():
				return nil
			case <-ticks:
			}
		}
	})
}

// catchUp waits for the view, which may be rebuilding.
func (s *Server) catchUp(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.working, cancel)()
	err := s.syncShowingProgress(ctx)
	if s.working.Err() != nil {
		return context.Cause(s.working)
	}
	return err
}
