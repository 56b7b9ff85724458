package aggregate

import (
	"errors"
	"fmt"
	"slices"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/protocol"
)

// Once encoded in base64, files within these limits stay under the provider's 5 MB for an image
// and 32 MB for a request. They decide starts, so changing them needs a new version of the rules.
const (
	maxImageBytes = 3_750_000
	// MaxSentBytes bounds the materials of one call.
	MaxSentBytes = 20 << 20
)

// A Form is how a material is sent to a model.
type Form int

// The forms that a model takes.
const (
	AsText Form = iota + 1
	AsImage
	AsPDF
)

// A File is a material or an artifact.
type File interface {
	GetMediaType() string
	GetSize() uint64
	GetUrl() string
}

// FormOf returns how a file is sent in a call that has room for bytesLeft more, or why it can never be.
func FormOf(file File, bytesLeft uint64) (Form, error) {
	switch mediaType, size := protocol.BareMediaType(file.GetMediaType()), file.GetSize(); {
	case file.GetUrl() != "":
		return 0, errors.New("it has only a url, which the engine does not fetch; upload it")
	case size > bytesLeft:
		return 0, fmt.Errorf("its %d bytes take the materials past their limit of 20 MiB", size)
	case mediaType == "application/pdf":
		return AsPDF, nil
	case slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, mediaType):
		if size > maxImageBytes {
			return 0, fmt.Errorf("it is %d bytes, and an image's limit is %d", size, maxImageBytes)
		}
		return AsImage, nil
	case protocol.IsText(mediaType):
		return AsText, nil
	default:
		return 0, fmt.Errorf("it is %s, and a model takes only text, PDF, PNG, JPEG, GIF and WebP", mediaType)
	}
}

// DecodeText returns the content of a file that is sent AsText, or why it can never be sent.
func DecodeText(content []byte) (string, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), content)
	if err != nil {
		return "", errors.New("it is neither UTF-8 nor UTF-16 with a byte order mark")
	}
	return string(text), nil
}

// checkSendable notes each artifact that a hosted node would be shown and could never be sent, once.
func (plan *Plan) checkSendable(artifacts []*ev.Artifact, skills []*ev.Skill, problems *refusal.Problems) {
	noted := map[int]bool{}
	for _, node := range plan.Nodes {
		if node.Review == nil || !node.Review.Hosted {
			continue
		}
		bytesLeft := uint64(MaxSentBytes)
		for _, skill := range node.Review.Skills {
			bytesLeft -= min(findSkill(skills, skill.VersionID).GetSize(), bytesLeft)
		}
		for i, artifact := range artifacts {
			if !shows(node.Review, artifact) {
				continue
			}
			if _, err := FormOf(artifact, bytesLeft); err == nil {
				bytesLeft -= artifact.Size
			} else if !noted[i] {
				noted[i] = true
				noteUnsendable(problems, i, artifact, node, err)
			}
		}
	}
}

// CheckTexts returns a problem for each text that a hosted node would be shown and that cannot be
// decoded. It reads at most MaxSentBytes for each hosted node; the start refuses more.
func (plan *Plan) CheckTexts(artifacts []*ev.Artifact, read func(sha256 string) ([]byte, error)) (problems refusal.Problems, err error) {
	checked := map[int]bool{}
	for _, node := range plan.Nodes {
		if node.Review == nil || !node.Review.Hosted {
			continue
		}
		bytesLeft := uint64(MaxSentBytes)
		for i, artifact := range artifacts[:min(len(artifacts), MaxArtifacts)] { // more are refused
			if form, _ := FormOf(artifact, bytesLeft); form != AsText || checked[i] || !shows(node.Review, artifact) {
				continue
			}
			checked[i], bytesLeft = true, bytesLeft-artifact.Size
			content, err := read(artifact.Sha256)
			if err != nil {
				return nil, err
			}
			if _, err := DecodeText(content); err != nil {
				noteUnsendable(&problems, i, artifact, node, err)
			}
		}
	}
	return problems, nil
}

func noteUnsendable(problems *refusal.Problems, index int, artifact *ev.Artifact, node *protocol.Node, why error) {
	problems.Add("unsendable", fmt.Sprint("/subject/artifacts/", index), "%.80q cannot be sent to the model of node %s: %v", artifact.Key, node.ID, why)
}
