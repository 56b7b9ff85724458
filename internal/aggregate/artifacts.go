package aggregate

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/protocol"
)

var sha256Pattern = regexp.MustCompile(`^[0-9a-f]{64}$`)

// CheckArtifacts notes what is wrong with a list of artifacts that stands at path.
func CheckArtifacts(problems *refusal.Problems, path string, artifacts []*ev.Artifact) {
	if len(artifacts) > MaxArtifacts {
		problems.Add("too_many", path, "has %d artifacts, and the limit is %d", len(artifacts), MaxArtifacts)
		return
	}
	for i, artifact := range artifacts {
		at := fmt.Sprintf("%s/%d", path, i)
		problems.RequiredText(at+"/key", artifact.Key, maxKeyLength)
		if strings.ContainsFunc(artifact.Key, unicode.IsControl) {
			problems.Add("invalid", at+"/key", "must not hold control characters")
		}
		if slices.ContainsFunc(artifacts[:i], func(earlier *ev.Artifact) bool { return earlier.Key == artifact.Key }) {
			problems.Add("duplicate", at+"/key", "%.80q is the key of an earlier artifact", artifact.Key)
		}
		if !protocol.IsMediaType(artifact.MediaType) || len(artifact.MediaType) > maxKeyLength {
			problems.Add("invalid", at+"/media_type", "must be a media type, such as application/pdf")
		}
		if !sha256Pattern.MatchString(artifact.Sha256) {
			problems.Add("invalid", at+"/sha256", "must be the file's SHA-256, as 64 lower-case hex digits")
		}
		if artifact.Url != "" && (len(artifact.Url) > maxURLBytes || !protocol.IsAbsoluteURI(artifact.Url)) {
			problems.Add("invalid", at+"/url", "must be an absolute URL of at most %d bytes", maxURLBytes)
		}
		if runsScript(artifact.Url) {
			problems.Add("invalid", at+"/url", "must say where the file is kept; a javascript:, data: or vbscript: URL could run in a reviewer's browser")
		}
	}
}

// runsScript reports whether a browser could run a script by following the URL.
func runsScript(address string) bool {
	return slices.Contains([]string{"javascript", "data", "vbscript"}, protocol.URIScheme(address))
}

// Upload describes the file that the store holds under a hash.
type Upload struct {
	Size   uint64
	Erased bool
}

// MatchUploads compares the artifacts at path that have no url with the uploaded
// files, by hash. It fills in a size of 0, and returns what is wrong.
func MatchUploads(path string, artifacts []*ev.Artifact, uploads map[string]Upload) refusal.Problems {
	var problems refusal.Problems
	for i, artifact := range artifacts {
		at := fmt.Sprintf("%s/%d", path, i)
		switch upload, found := uploads[artifact.Sha256]; {
		case artifact.Url != "":
		case !found:
			problems.Add("not_uploaded", at+"/sha256", "no uploaded file has the hash of %.80q; upload it first, or give its url", artifact.Key)
		case upload.Erased:
			problems.Add("erased", at+"/sha256", "names a file that an admin erased; leave it out")
		case artifact.Size == 0:
			artifact.Size = upload.Size
		case artifact.Size != upload.Size:
			problems.Add("wrong_size", at+"/size", "is %d, and the file uploaded for %.80q has %d bytes", artifact.Size, artifact.Key, upload.Size)
		}
	}
	return problems
}

// FillSizes gives each uploaded artifact that has no size the size of a recorded artifact with the
// same hash. This makes a repeated request equal to the recorded one, even after the file is
// erased and the store no longer knows its size.
func FillSizes(artifacts, recorded []*ev.Artifact) {
	for _, artifact := range artifacts[:min(len(artifacts), MaxArtifacts)] { // more are refused
		for _, earlier := range recorded {
			if artifact.Size == 0 && artifact.Url == "" && earlier.Url == "" && artifact.Sha256 == earlier.Sha256 {
				artifact.Size = earlier.Size
			}
		}
	}
}
