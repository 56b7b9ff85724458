package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"connectrpc.com/connect/v2"

	v1 "github.com/assize/assize/gen/assize/v1"
	rpc "github.com/assize/assize/gen/assize/v1/assizev1connect"
	"github.com/assize/assize/internal/aggregate"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/material"
	"github.com/assize/assize/internal/query"
)

const sentChunkBytes = 256 << 10

// materials moves files, as MaterialService and as plain HTTP.
type materials struct {
	*queries
	// write is nil in a projector.
	write *commands
	guard guard
}

func (m materials) upload(ctx context.Context, content io.Reader, declared int64) (*v1.UploadArtifactResponse, error) {
	if m.write == nil {
		return nil, connect.NewError(connect.CodeUnimplemented, "")
	}
	return m.write.UploadArtifact(ctx, content, declared)
}

func (m materials) UploadArtifact(ctx context.Context, stream rpc.MaterialServiceUploadArtifactServerStream) (*v1.UploadArtifactResponse, error) {
	return m.upload(ctx, &chunks{stream: stream}, -1)
}

// chunks reads an upload's messages as one file.
type chunks struct {
	stream rpc.MaterialServiceUploadArtifactServerStream
	rest   []byte
}

func (c *chunks) Read(p []byte) (int, error) {
	for len(c.rest) == 0 {
		request, err := c.stream.Receive()
		if errors.Is(err, io.EOF) {
			return 0, io.EOF
		}
		if err != nil {
			return 0, err
		}
		c.rest = request.Chunk
	}
	n := copy(p, c.rest)
	c.rest = c.rest[n:]
	return n, nil
}

func (m materials) EraseFile(ctx context.Context, request *v1.EraseFileRequest) (*v1.EraseFileResponse, error) {
	if m.write == nil {
		return nil, connect.NewError(connect.CodeUnimplemented, "")
	}
	return m.write.EraseFile(ctx, request)
}

func (m materials) ReadMaterial(ctx context.Context, request *v1.ReadMaterialRequest, stream rpc.MaterialServiceReadMaterialServerStream) error {
	described, content, err := m.OpenMaterial(ctx, request.Uri)
	if err != nil {
		return err
	}
	defer content.Close()
	if err := stream.Send(&v1.ReadMaterialResponse{Material: described}); err != nil {
		return err
	}
	send := sender(func(chunk []byte) error { return stream.Send(&v1.ReadMaterialResponse{Chunk: chunk}) })
	_, err = io.CopyBuffer(send, content, make([]byte, sentChunkBytes))
	return err
}

func (m materials) routes() map[string]route {
	return map[string]route{
		"POST /artifacts":                        m.withBearer(m.postArtifact),
		"GET /materials/{process}/{id}":          m.withBearer(m.getMaterial),
		"GET " + query.DownloadPath + "{ticket}": m.getDownload,
	}
}

func (m materials) postArtifact(w http.ResponseWriter, r *http.Request) error {
	if strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/form-data") {
		return refusal.InvalidRequest.New("the body must be the file itself, not a form; with curl, use --data-binary @FILE")
	}
	stored, err := m.upload(r.Context(), r.Body, r.ContentLength)
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return refusal.InvalidRequest.New("the upload ended early, and nothing was stored; send it again")
	}
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(struct { // fails only if the client has gone
		SHA256 string `json:"sha256"`
		Size   uint64 `json:"size"`
	}{stored.Sha256, stored.Size})
	return nil
}

func (m materials) getMaterial(w http.ResponseWriter, r *http.Request) error {
	return m.serveMaterial(w, r, aggregate.MaterialURI(r.PathValue("process"), r.PathValue("id")))
}

func (m materials) serveMaterial(w http.ResponseWriter, r *http.Request, uri string) error {
	described, content, err := m.OpenMaterial(r.Context(), uri)
	if err != nil {
		return err
	}
	defer content.Close()
	material.Serve(w, r, described, content)
	return nil
}
