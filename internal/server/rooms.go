package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/assize/assize/internal/command"
	"github.com/assize/assize/internal/hosted"
	"github.com/assize/assize/internal/identity"
	"github.com/assize/assize/internal/material"
	"github.com/assize/assize/internal/projection"
	"github.com/assize/assize/internal/projection/fold"
	"github.com/assize/assize/internal/query"
	"github.com/assize/assize/internal/store"
)

func (s *Server) openReadSide(ctx context.Context, st *store.Store) error {
	reader := fold.NewReader(st.Log())
	if err := errors.Join(reader.Directory.Refresh(ctx), reader.Catalog.Refresh(ctx)); err != nil {
		return err
	}
	people, err := identity.Open(ctx, st, reader, s.options.Now)
	if err != nil {
		return err
	}
	files, err := material.Open(ctx, st, s.options.DataDir, cmp.Or(s.options.MaxArtifactBytes, material.DefaultMaxBytes))
	if err != nil {
		return err
	}
	if s.options.Rebuild {
		if err := os.RemoveAll(filepath.Join(s.options.DataDir, projection.File)); err != nil {
			return err
		}
	}
	view, err := projection.Open(ctx, s.options.DataDir, reader, s.options.Logger)
	if err != nil {
		return err
	}
	s.onClose(view.Close)
	s.queries = &query.Service{PublicURL: cmp.Or(strings.TrimRight(s.options.PublicURL, "/"), s.url), Reader: reader, View: view, Identity: people, Files: files, Store: st, DataDir: s.options.DataDir, Now: s.options.Now}

	keys, err := s.queries.Keys(ctx)
	if err != nil {
		return err
	}
	if s.queries.Signer, err = identity.OpenSigner(cmp.Or(s.options.KeyFile, filepath.Join(s.options.DataDir, identity.KeyFile)), keys.Current()); err != nil {
		return err
	}

	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	s.workers, s.working = errgroup.WithContext(running)
	s.onClose(func() error {
		stop()
		_ = s.workers.Wait() // Wait and catchUp report a worker's failure
		return nil
	})
	s.workers.Go(func() error { return view.Run(s.working) })
	return nil
}

func (s *Server) openWriteSide(ctx context.Context) error {
	s.commands = command.New(s.queries, command.Options{MaxClaims: cmp.Or(s.options.MaxClaims, command.DefaultMaxClaims), Logger: s.options.Logger})
	if err := s.commands.EnsureKey(ctx, s.options.ReplaceLostKey); err != nil {
		return err
	}
	path, written := filepath.Join(s.options.DataDir, AdminTokenFile), false
	created, err := s.commands.Bootstrap(ctx, func(secret string) error {
		written = true
		return store.WriteFile(path, []byte(secret+"\n"))
	})
	if err != nil {
		return fmt.Errorf("create the first admin: %w", err)
	}
	if written && !created { // another engine came first
		if err := os.Remove(path); err != nil {
			return err
		}
	}
	s.workers.Go(func() error {
		s.commands.RunTimers(s.working)
		return nil
	})
	s.workers.Go(func() error {
		hosted.New(s.queries, s.commands, s.options.Hosted, s.options.Logger).Run(s.working)
		return nil
	})
	s.every(time.Hour, "finish erasures", s.commands.FinishErasures)
	s.every(time.Hour, "erase spent drafts", s.commands.SweepDrafts)
	s.every(time.Hour, "free interrupted uploads", s.queries.Files.SweepUploads)
	return nil
}

// every does a chore now and then at each interval, and logs its failures.
func (s *Server) every(interval time.Duration, what string, chore func(context.Context) error) {
	s.workers.Go(func() error {
		for ticks := time.Tick(interval); ; {
			if err := chore(s.working); err != nil && s.working.Err() == nil {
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
