package protocol

import (
	"encoding/json"
	"time"

	"github.com/assize/assize/internal/protocol/jsondoc"
)

// Record is a published ReviewProtocol: a document in the envelope that the
// language's own schema describes.
type Record struct {
	ID          string          `json:"id"`
	Slug        string          `json:"slug"`
	Publisher   string          `json:"publisher_user_id"`
	ContentHash string          `json:"content_hash"`
	Document    json.RawMessage `json:"document"`
	CreatedAt   time.Time       `json:"created_at"`
	YankedAt    *time.Time      `json:"yanked_at"`
}

var recordKeys = []string{"id", "slug", "publisher_user_id", "content_hash", "document", "created_at", "yanked_at"}

func isRecord(root *jsondoc.Value) bool {
	return root.Get("document") != nil && root.Get("nodes") == nil
}

// RecordNames returns the id and the slug of a source that is a Record. Each is "" if the source lacks it.
func RecordNames(source []byte) (id, slug string) {
	root, _ := readDocument(source, jsondoc.Parse)
	if !isRecord(root) {
		return "", ""
	}
	return text(root.Get("id")), text(root.Get("slug"))
}

// validateRecord validates the document within a record. Of the envelope's values
// only the hash is checked. A wrong hash is just a warning, because authors
// begin a new version by editing an exported record.
func validateRecord(root *jsondoc.Value) (*Protocol, []Problem) {
	document, problems := validateDocument(root.Get("document"))
	for i := range problems {
		problems[i].Path = "/document" + problems[i].Path
	}
	var envelope report
	for _, member := range root.UnknownMembers(recordKeys...) {
		envelope.fail("unknown_key", jsondoc.Child("", member.Key), "a protocol record has no key %s%s", jsondoc.Quote(member.Key), jsondoc.Hint(member.Key, recordKeys))
	}
	if hash := root.Get("content_hash"); hash.Is(jsondoc.String) && document != nil && hash.Text != document.Hash {
		envelope.warn("stale_hash", "/content_hash", "is not the hash of this document, which is %s; the document has changed since the record was made", document.Hash)
	}
	problems = append(envelope.finish(root, byPosition), problems...)
	if envelope.failed {
		return nil, problems
	}
	return document, problems
}
