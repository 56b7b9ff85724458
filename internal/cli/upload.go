package cli

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	eventsv1 "github.com/assize/assize/gen/assize/events/v1"
	assizev1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/bulk"
	"github.com/assize/assize/internal/cli/remote"
)

const uploadChunkBytes = 256 << 10

// upload stores the file named by a [KEY=]FILE argument, and returns the artifact that
// refers to it. If the whole argument names an existing file, it is not split at "=".
func (a *app) upload(ctx context.Context, api *remote.Client, given string) (*eventsv1.Artifact, error) {
	key, path, named := strings.Cut(given, "=")
	if _, err := os.Stat(bulk.Locate(given)); !named || err == nil {
		key, path = filepath.Base(given), given
	}
	file, err := os.Open(bulk.Locate(path))
	if err != nil {
		return nil, cannotRead(path, err)
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, cannotRead(path, err)
	}
	bar := a.notes.Progress(key, uint64(info.Size()))
	defer bar.Clear()
	digest := sha256.New()
	stored, err := sendFile(ctx, api, io.TeeReader(file, io.MultiWriter(bar, digest)), path)
	switch refusalOf(err).GetReason() {
	case "too_large":
		bar.Clear()
		a.notes.Linef("%s was not uploaded.", path)
	case "erased":
		stored = &assizev1.UploadArtifactResponse{Sha256: hex.EncodeToString(digest.Sum(nil))}
	}
	return &eventsv1.Artifact{Key: key, MediaType: mediaTypeOf(path, key), Size: stored.GetSize(), Sha256: stored.GetSha256()}, err
}

// attach is upload for a file that a start or a report names. A file that was erased is named all
// the same, so that the engine can recognize a repeat of a request that was made before the erasure.
func (a *app) attach(ctx context.Context, api *remote.Client, given string) (*eventsv1.Artifact, error) {
	artifact, err := a.upload(ctx, api, given)
	if refusalOf(err).GetReason() == "erased" {
		err = nil
	}
	return artifact, err
}

func sendFile(ctx context.Context, api *remote.Client, content io.Reader, name string) (*assizev1.UploadArtifactResponse, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // aborts the upload if reading the file fails
	stream, err := api.Materials.UploadArtifact(ctx)
	if err != nil {
		return nil, err
	}
	for buffer := make([]byte, uploadChunkBytes); ; {
		n, err := content.Read(buffer)
		if err != nil && !errors.Is(err, io.EOF) {
			return nil, cannotRead(name, err)
		}
		// When Send fails, CloseAndReceive returns the server's reason.
		if stream.Send(&assizev1.UploadArtifactRequest{Chunk: buffer[:n]}) != nil || err != nil {
			return stream.CloseAndReceive()
		}
	}
}

// attachments holds the flags that add files to a subject.
type attachments struct {
	Artifact []string `sep:"none" placeholder:"[KEY=]FILE" help:"Upload a file for every reviewer. They see its key, by default the file's name. Repeatable."`
	Evidence []string `sep:"none" placeholder:"[KEY=]FILE" help:"The same, shown only on nodes with stage_evidence: true."`
}

func (f attachments) addTo(ctx context.Context, a *app, api *remote.Client, subject *assizev1.Subject) error {
	for i, given := range append(f.Artifact, f.Evidence...) {
		artifact, err := a.attach(ctx, api, given)
		if err != nil {
			return err
		}
		artifact.StageEvidence = i >= len(f.Artifact)
		subject.Artifacts = append(subject.Artifacts, artifact)
	}
	return nil
}
