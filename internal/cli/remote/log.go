package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"filippo.io/torchwood"
	"golang.org/x/mod/sumdb/tlog"
	"google.golang.org/protobuf/encoding/protojson"

	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/audit/publiclog"
)

const (
	logTimeout  = 30 * time.Second
	maxLogBytes = 1 << 20
)

// ErrCannotRead marks every failure to get a part of a log, and ErrNotServed the answer that there is no such part.
var (
	ErrCannotRead = errors.New("cannot read")
	ErrNotServed  = errors.New("it is not there")
)

// Log reads an engine's public log. It sends no token, and what it returns is not to be trusted.
type Log struct {
	url  string
	http *http.Client
}

// NewLog returns a reader of the target's log. It makes no request.
func NewLog(target Target) *Log { return &Log{target.URL + "/log/", newHTTPClient(target)} }

// Checkpoint returns the text of the latest checkpoint.
func (l *Log) Checkpoint(ctx context.Context) (string, error) {
	text, err := l.get(ctx, "checkpoint")
	return string(text), err
}

// Keys returns the chain of keys. Call it after Checkpoint, so that it has that one's signer.
func (l *Log) Keys(ctx context.Context) (*assizev1.ListKeysResponse, error) {
	text, err := l.get(ctx, "keys")
	keys := new(assizev1.ListKeysResponse)
	if err == nil && (protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(text, keys) != nil || len(keys.Keys) == 0) {
		err = fmt.Errorf("%skeys is not a list of keys; is that the address of an Assize engine?", l.url)
	}
	return keys, err
}

// Tiles returns a reader of the log's tiles.
func (l *Log) Tiles(ctx context.Context) publiclog.Tiles {
	return func(tile tlog.Tile) ([]byte, error) { return l.get(ctx, torchwood.TilePath(tile)) }
}

func (l *Log) get(ctx context.Context, path string) (data []byte, err error) {
	ctx, cancel := context.WithTimeout(ctx, logTimeout)
	defer cancel()
	defer func() {
		if failed, ok := errors.AsType[*url.Error](err); ok {
			err = failed.Err
		}
		if err != nil {
			err = fmt.Errorf("%w %s%s: %w", ErrCannotRead, l.url, path, err)
		}
	}()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, l.url+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := l.http.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		return io.ReadAll(io.LimitReader(response.Body, maxLogBytes))
	case http.StatusNotFound:
		return nil, ErrNotServed
	}
	return nil, fmt.Errorf("the server answered %s", response.Status)
}
