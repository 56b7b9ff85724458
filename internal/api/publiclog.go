package api

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"filippo.io/torchwood"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/gate"
	"github.com/assize/assize/internal/projection"
)

// publicLog serves the Merkle tree to anyone, as c2sp.org/tlog-tiles defines it.
type publicLog struct{ *queries }

func (l publicLog) routes() map[string]route {
	return map[string]route{
		"GET /log/checkpoint": anonymous("text/plain; charset=utf-8", "no-cache", l.checkpoint),
		"GET /log/keys":       anonymous("application/json", "no-cache", l.keys),
		// A tile never changes under one origin, but the path stays the same under the next.
		"GET /log/tile/": anonymous("application/octet-stream", "public, max-age=600", l.tile),
	}
}

// anonymous returns a route that needs no token, and answers with what read returns for its path.
func anonymous(contentType, caching string, read func(ctx context.Context, path string) ([]byte, error)) route {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := gate.Admit(r.Context(), gate.PublicLog, ""); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(r.Context(), gate.CallTimeout)
		defer cancel()
		data, err := read(ctx, r.URL.Path)
		if err != nil {
			return err
		}
		w.Header().Set("Content-Type", contentType)
		w.Header().Set("Cache-Control", caching)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		_, _ = w.Write(data) // fails only if the client has gone
		return nil
	}
}

func (l publicLog) checkpoint(ctx context.Context, _ string) ([]byte, error) {
	latest, err := l.Checkpoints.Latest(ctx)
	if err != nil {
		return nil, err
	}
	return []byte(latest.Note), nil
}

func (l publicLog) keys(ctx context.Context, _ string) ([]byte, error) {
	keys, err := l.PublicKeys(ctx)
	if err != nil {
		return nil, err
	}
	return protojson.MarshalOptions{UseProtoNames: true}.Marshal(keys)
}

func (l publicLog) tile(ctx context.Context, path string) ([]byte, error) {
	path = strings.TrimPrefix(path, "/log/")
	tile, err := torchwood.ParseTilePath(path)
	if err != nil || torchwood.TilePath(tile) != path {
		return nil, refusal.NotFound.New("that is not the path of a tile, such as tile/0/000 or tile/entries/000.p/5")
	}
	data, err := l.View.Tile(ctx, tile)
	if errors.Is(err, projection.ErrNoTile) {
		return nil, refusal.NotFound.New("the log has not reached that tile")
	}
	return data, err
}
