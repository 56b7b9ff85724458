package drive

import (
	"encoding/json"
	"log"
	"net/http"
	"strings"

	"github.com/assize/assize/bench/panel"
)

// Request has the fields of every request that is sent to Assize.
type Request struct {
	DisplayName  string           `json:"display_name,omitempty"`
	Email        string           `json:"email,omitempty"`
	ExternalID   string           `json:"external_id,omitempty"`
	Roles        []string         `json:"roles,omitempty"`
	UserID       string           `json:"user_id,omitempty"`
	Name         string           `json:"name,omitempty"`
	Reviewers    []string         `json:"reviewer_user_ids,omitempty"`
	Slug         string           `json:"slug,omitempty"`
	Source       string           `json:"source,omitempty"`
	ProtocolID   string           `json:"protocol_id,omitempty"`
	Subject      *Subject         `json:"subject,omitempty"`
	ProcessID    string           `json:"process_id,omitempty"`
	NodeID       string           `json:"node_id,omitempty"`
	AssignmentID string           `json:"assignment_id,omitempty"`
	Response     *Verdict         `json:"response,omitempty"`
	ResponseJSON string           `json:"response_json,omitempty"`
	Rationale    string           `json:"rationale_md,omitempty"`
	Citations    []panel.Citation `json:"citations,omitempty"`
	Confidence   float64          `json:"confidence,omitempty"`
	Draft        *Draft           `json:"draft,omitempty"`
	SHA256       string           `json:"sha256,omitempty"`
	URL          string           `json:"url,omitempty"`
	PageSize     int              `json:"page_size,omitempty"`
	PageToken    string           `json:"page_token,omitempty"`
}

// Reply has the fields of every response that is read from Assize.
type Reply struct {
	User                           User
	Campaign, Protocol, Assignment struct{ ID string }
	Process                        Process
	Processes                      []Process
	Token, URL, Secret, Source     string
	Seats                          []Seat
	Draft                          Draft
	Materials                      []struct{ URI, SHA256 string }
	NextPageToken                  string `json:"next_page_token"`
}

// User is a person in the directory.
type User struct {
	ID          string
	DisplayName string `json:"display_name"`
	Email       string
	ExternalID  string `json:"external_id"`
	ErasedAt    string `json:"erased_at"`
}

// Process is one run of a protocol.
type Process struct {
	ID, Outcome string
	Subject     Subject
}

// Subject is what a process reviews.
type Subject struct {
	ID          string     `json:"id"`
	Title       string     `json:"title"`
	Body        string     `json:"body_md,omitempty"`
	Submitter   string     `json:"submitter_user_id,omitempty"`
	NoSubmitter bool       `json:"no_submitter,omitempty"`
	Campaign    string     `json:"campaign_id,omitempty"`
	Artifacts   []Artifact `json:"artifacts,omitempty"`
}

// Artifact names an uploaded file in a subject.
type Artifact struct {
	Key       string `json:"key"`
	MediaType string `json:"media_type"`
	SHA256    string `json:"sha256"`
}

// Seat is a node that a reviewer can claim a seat of.
type Seat struct {
	ProcessID string `json:"process_id"`
	Open      int    `json:"open_seats"`
}

// Verdict is the response that the benchmarks' protocols ask for.
type Verdict struct {
	Verdict string `json:"verdict"`
}

// Draft is an unfinished answer.
type Draft struct {
	Rationale string `json:"rationale_md"`
}

// Must calls a method of Assize, such as "ReviewService/PickReview", which has to succeed.
func (a *API) Must(token, rpc string, body Request) (out Reply) {
	if status, text := a.Call("/assize.v1."+rpc, token, body); status != http.StatusOK || json.Unmarshal(text, &out) != nil {
		log.Fatalf("%s: status %d: %.500s", rpc, status, text)
	}
	return out
}

// Refused calls a method of Assize, which has to refuse with the given reason.
func (a *API) Refused(reason, token, rpc string, body Request) {
	if _, text := a.Call("/assize.v1."+rpc, token, body); !strings.Contains(string(text), `"`+reason+": ") {
		log.Fatalf("%s: got %.500s, want %s", rpc, text, reason)
	}
}
