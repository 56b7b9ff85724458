package servertest

import (
	"context"
	"errors"
	"io"
	"slices"

	ev "github.com/assize/assize/gen/assize/events/v1"
	v1 "github.com/assize/assize/gen/assize/v1"
)

// Upload stores a file as the admin, and returns it as a subject names it.
func (e *Engine) Upload(key, mediaType string, content []byte) *ev.Artifact {
	e.tb.Helper()
	stored := Must(e.Admin.Upload(e.tb.Context(), content))(e.tb)
	return &ev.Artifact{Key: key, MediaType: mediaType, Size: stored.Size, Sha256: stored.Sha256}
}

// Upload sends a file through UploadArtifact.
func (c *Client) Upload(ctx context.Context, content []byte) (*v1.UploadArtifactResponse, error) {
	stream, err := c.UploadArtifact(ctx)
	if err != nil {
		return nil, err
	}
	for chunk := range slices.Chunk(content, 1<<20) {
		if stream.Send(&v1.UploadArtifactRequest{Chunk: chunk}) != nil {
			break // the answer says why
		}
	}
	return stream.CloseAndReceive()
}

// Read returns the bytes that ReadMaterial sends.
func (c *Client) Read(ctx context.Context, uri string) (content []byte, err error) {
	stream, err := c.ReadMaterial(ctx, &v1.ReadMaterialRequest{Uri: uri})
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	for {
		response, err := stream.Receive()
		if errors.Is(err, io.EOF) {
			return content, nil
		}
		if err != nil {
			return nil, err
		}
		content = append(content, response.Chunk...)
	}
}
