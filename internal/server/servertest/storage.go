package servertest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/backup"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/repository"
	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/store/storetest"
)

// TakeBackup returns the whole archive that Backup sends.
func (c *Client) TakeBackup(ctx context.Context) (archive []byte, err error) {
	stream, err := c.Backup(ctx, new(v1.BackupRequest))
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	for {
		piece, err := stream.Receive()
		if errors.Is(err, io.EOF) {
			return archive, nil
		}
		if err != nil {
			return nil, err
		}
		archive = append(archive, piece.Chunk...)
	}
}

// Restore stops the engine, and starts it on a new directory that an archive was restored into.
func (e *Engine) Restore(archive []byte) {
	e.tb.Helper()
	e.Stop()
	e.Options.DataDir = e.tb.TempDir()
	Must(backup.Restore(e.tb.Context(), bytes.NewReader(archive), store.Options{Dir: e.Options.DataDir}))(e.tb)
	e.Restart()
	e.tb.Cleanup(e.Stop) // before its directory is removed
}

// FilesHolding returns the names of the files under dir that contain text.
func FilesHolding(tb testing.TB, dir, text string) (found []string) {
	tb.Helper()
	for path := range storetest.FilesHolding(tb, dir, text) {
		found = append(found, strings.TrimPrefix(path, dir))
	}
	return found
}

// StopAndAppend stops the engine and adds a commit to the named aggregate, as an
// engine that crashed or was dishonest could have done.
func (e *Engine) StopAndAppend(name string, actor *ev.Actor, list []*ev.Event) {
	e.tb.Helper()
	e.Stop()
	st := Must(store.Open(e.tb.Context(), store.Options{Dir: e.Options.DataDir}))(e.tb)
	var at repository.Position
	Must(0, repository.New(st.Log(), time.Now).Read(e.tb.Context(), name, &at, func(*ev.Commit, []byte, repository.Position) error { return nil }))(e.tb)
	data, _, err := at.Seal(&ev.Commit{Aggregate: name, Salt: make([]byte, events.SaltBytes), Time: timestamppb.New(e.Clock.Now()), Actor: actor, Events: list})
	Must(st.Log().Append(e.tb.Context(), name, at.Seq, Must(data, err)(e.tb)))(e.tb)
	Must(0, st.Close())(e.tb)
}
