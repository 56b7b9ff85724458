package command

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/access"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/audit/publiclog"
	"github.com/assize/assize/internal/events"
)

// RaiseFormat marks a log that an older engine wrote as one of this version.
func (s *Service) RaiseFormat(ctx context.Context) error {
	return s.Repository.Directory.Change(ctx, nil, func(dir *directory.State) ([]*ev.Event, error) { return dir.RaiseFormat(events.FormatVersion), nil })
}

// RecordRestore records, once, that the log was restored from a backup. It does nothing to any other log.
func (s *Service) RecordRestore(ctx context.Context) error {
	log := s.Repository.Log
	shared := slices.Collect(maps.Values(log.Ancestors()))
	if len(shared) == 0 {
		return nil
	}
	return s.Repository.Directory.Change(ctx, nil, func(dir *directory.State) ([]*ev.Event, error) {
		return dir.RecordRestore(&ev.LogRestored{LogId: log.ID(), Commits: slices.Max(shared)}), nil
	})
}

// ChangeOrigin gives the public log a new name, under which witnesses and monitors start afresh.
func (s *Service) ChangeOrigin(ctx context.Context, request *v1.ChangeOriginRequest) (*v1.ChangeOriginResponse, error) {
	change := &ev.OriginChanged{PreviousOrigin: request.PreviousOrigin, Origin: events.Origin.Derive(rand.Text()), Reason: request.Reason}
	if err := s.changeDirectory(ctx, access.ChangeOrigin, func(dir *directory.State) ([]*ev.Event, error) { return dir.ChangeOrigin(change) }); err != nil {
		return nil, err
	}
	response := new(v1.ChangeOriginResponse)
	return response, s.Repository.Directory.Read(ctx, func(dir *directory.State) (err error) {
		response.Origin = dir.Origin
		response.NoteKey, err = publiclog.NoteKey(dir.Origin, dir.Keys.Current())
		return err
	})
}
