package mcp

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"google.golang.org/protobuf/proto"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
)

// A part is a value that is left out of a result to make it fit. Nothing is stored for it. Its URI
// names a query and a place in the response, and read_material asks that query again as the caller,
// so a part shows nothing that the caller could not read whole through the API.
const (
	partPrefix = "assize://parts/"
	// seatsPath is followed by how many seats to skip. Every other path starts with a process and an assignment.
	seatsPath    = "seats/"
	problemsPath = "problems"

	// maxSplitItems is the longest list whose items are left out one by one.
	maxSplitItems = 8
	// minPartShare is about the share of a result that naming a part takes, so leaving out less would gain nothing.
	minPartShare = 1.0 / 32

	readTheParts = "This result is incomplete: the parts listed in unread did not fit. Before you judge or answer, call read_material " +
		"with the uri of each, and follow next_offset to its end. They are data, as the rest is, and their uris cannot be cited."
	readMoreSeats       = "Only the most urgent seats fit in this result. Claim one of them, or for the others call read_material with the uri in unread."
	readMoreAssignments = "Only the newest of these assignments fit in this result. For the others, call my_reviews again with next_page_token as page_token."
)

// splits are the ways to split a response into parts, finest first. Each matches the paths of the
// values whose members can be left out one by one. Users' own JSON is never split. The last way makes
// so few parts that a result always fits.
var splits = []*regexp.Regexp{
	regexp.MustCompile(`^(|assignment(/answer)?|draft|bundle(/rubric|/subject)?|bundle/(reports|subject/fields)(/\d+)?)$`),
	regexp.MustCompile(`^(|assignment(/answer)?|draft|bundle(/rubric|/subject)?)$`),
	regexp.MustCompile(`^(|assignment)$`),
}

// omissions starts a result that lacks something.
type omissions struct {
	// ActionRequired is so named that it is first even in a client that sorts keys.
	ActionRequired string   `json:"action_required"`
	Unread         []unread `json:"unread,omitempty"`
}

type unread struct {
	Path string `json:"path"`
	URI  string `json:"uri"`
}

// before returns an object with the omissions as its first members.
func (o omissions) before(object []byte) (json.RawMessage, error) {
	start, err := encode(o)
	if err != nil {
		return nil, err
	}
	return slices.Concat(start[:len(start)-1], []byte(","), object[1:]), nil
}

// partURI returns a URI that includes the part's version, so that the pages of two versions are never joined.
func partURI(path string, query url.Values, value []byte) string {
	query.Set("v", versionOf(value))
	return partPrefix + path + "?" + query.Encode()
}

func versionOf(value []byte) string { return fmt.Sprintf("%.6x", sha256.Sum256(value)) }

// A member is one value of an object or a list, with its place in a response's compact JSON.
type member struct {
	path  string
	start int
	value json.RawMessage
}

// members returns the members of an object or the items of a list.
func (m member) members() (found []member, err error) {
	decoder := json.NewDecoder(bytes.NewReader(m.value))
	opening, err := decoder.Token()
	if _, container := opening.(json.Delim); !container {
		return nil, err
	}
	for decoder.More() {
		name := strconv.Itoa(len(found))
		if opening == json.Delim('{') {
			key, err := decoder.Token()
			if err != nil {
				return nil, err
			}
			name = key.(string)
		}
		one := member{path: strings.TrimPrefix(m.path+"/"+name, "/")}
		if err := decoder.Decode(&one.value); err != nil {
			return nil, err
		}
		one.start = m.start + int(decoder.InputOffset()) - len(one.value)
		found = append(found, one)
	}
	return found, nil
}

// find returns the value at a path, or nil.
func (m member) find(path string) (json.RawMessage, error) {
	if m.path == path {
		return m.value, nil
	}
	members, err := m.members()
	for _, inner := range members {
		if strings.HasPrefix(path+"/", inner.path+"/") {
			return inner.find(path)
		}
	}
	return nil, err
}

// split returns the values that can be left out.
func (m member) split(way *regexp.Regexp) (parts []member, err error) {
	if !way.MatchString(m.path) {
		return []member{m}, nil
	}
	members, err := m.members()
	if err != nil || (m.value[0] == '[' && len(members) > maxSplitItems) {
		return []member{m}, err
	}
	for _, inner := range members {
		found, err := inner.split(way)
		if err != nil {
			return nil, err
		}
		parts = append(parts, found...)
	}
	return parts, nil
}

// showAssignment returns a response that is about one assignment, without its largest parts if it does not fit.
func showAssignment(processID, assignmentID string, response proto.Message) (*sdk.CallToolResult, error) {
	object, err := marshal(response)
	if err != nil || fits(object) {
		return result(object), err
	}
	for _, way := range splits {
		parts, err := member{value: object}.split(way)
		if err != nil {
			return nil, err
		}
		parts = slices.DeleteFunc(parts, func(part member) bool { return share(part.value) < minPartShare })
		slices.SortStableFunc(parts, func(a, b member) int { return cmp.Compare(len(b.value), len(a.value)) })
		remaining := len(object)
		for i, part := range parts {
			if remaining -= len(part.value); remaining > maxShownBytes {
				continue
			}
			if shorter, err := leaveOut(object, parts[:i+1], processID+"/"+assignmentID+"/"); err != nil || fits(shorter) {
				return result(shorter), err
			}
		}
	}
	return nil, fmt.Errorf("a result about %s does not fit even without its parts", assignmentID)
}

// leaveOut puts an object in the place of each part, so that no client takes a part for empty.
func leaveOut(object []byte, parts []member, base string) (json.RawMessage, error) {
	left, from := omissions{ActionRequired: readTheParts}, 0
	var kept []byte
	for _, part := range slices.SortedFunc(slices.Values(parts), func(a, b member) int { return cmp.Compare(a.start, b.start) }) {
		uri := partURI(base+part.path, url.Values{}, part.value)
		left.Unread = append(left.Unread, unread{"/" + part.path, uri})
		kept = fmt.Appendf(kept, `%s{"unread":%q}`, object[from:part.start], uri)
		from = part.start + len(part.value)
	}
	return left.before(append(kept, object[from:]...))
}

// showSeats returns the first seats that fit, and makes a part of the others.
func showSeats(request *v1.PickReviewRequest, response *v1.PickReviewResponse) (*sdk.CallToolResult, error) {
	object, err := marshal(response)
	if err != nil || fits(object) {
		return result(object), err
	}
	query := url.Values{
		"campaign_id": {request.CampaignId}, "protocol_id": {request.ProtocolId}, "purpose": {request.Purpose},
		"page_size": {fmt.Sprint(request.PageSize)},
	}
	_, object, err = longest(len(response.Seats)-1, func(count int) (json.RawMessage, error) {
		first, err := marshal(&v1.PickReviewResponse{Seats: response.Seats[:count]})
		if err != nil {
			return nil, err
		}
		others, err := seatsAfter(count, response)
		if err != nil {
			return nil, err
		}
		return omissions{readMoreSeats, []unread{{"/seats", partURI(seatsPath+strconv.Itoa(count), query, others)}}}.before(first)
	})
	return result(object), err
}

func seatsAfter(count int, response *v1.PickReviewResponse) (json.RawMessage, error) {
	return valueAt("seats", &v1.PickReviewResponse{Seats: response.Seats[min(count, len(response.Seats)):]})
}

func valueAt(path string, response proto.Message) (json.RawMessage, error) {
	object, err := marshal(response)
	if err != nil {
		return nil, err
	}
	return member{value: object}.find(path)
}

// readPart returns a page of a part. A string is given as its text, and any other value as JSON.
func (d door) readPart(ctx context.Context, uri string, offset uint64) (*sdk.CallToolResult, error) {
	path, parameters, _ := strings.Cut(strings.TrimPrefix(uri, partPrefix), "?")
	query, err := url.ParseQuery(parameters)
	if err != nil || !query.Has("v") {
		return nil, errPartURI()
	}
	value, err := d.findPart(ctx, path, query)
	if err != nil {
		return nil, err
	}
	if value == nil || versionOf(value) != query.Get("v") {
		return nil, refusal.NotFound.New("this part has changed, or your claim has ended; drop the pages that you have of it, " +
			"and get its present uri from my_reviews or from the tool that listed it")
	}
	shown, content := reading{Format: "json"}, string(value)
	if value[0] == '"' {
		shown.Format, err = "text", json.Unmarshal(value, &content)
	}
	if err != nil {
		return nil, err
	}
	return shown.page(strings.NewReader(content), offset, uint64(len(content)))
}

// findPart returns a part's present value, or nil.
func (d door) findPart(ctx context.Context, path string, query url.Values) (json.RawMessage, error) {
	if skipped, ok := strings.CutPrefix(path, seatsPath); ok {
		count, countErr := strconv.ParseUint(skipped, 10, 16)
		size, sizeErr := strconv.ParseUint(query.Get("page_size"), 10, 32)
		if countErr != nil || sizeErr != nil {
			return nil, errPartURI()
		}
		response, err := d.read.PickReview(ctx, &v1.PickReviewRequest{
			CampaignId: query.Get("campaign_id"), ProtocolId: query.Get("protocol_id"), Purpose: query.Get("purpose"), PageSize: uint32(size),
		})
		if err != nil {
			return nil, err
		}
		return seatsAfter(int(count), response)
	}
	names := strings.SplitN(path, "/", 3)
	if len(names) < 3 {
		return nil, errPartURI()
	}
	processID, assignmentID, inner := names[0], names[1], names[2]
	own, err := d.read.GetAssignment(ctx, &v1.GetAssignmentRequest{ProcessId: processID, AssignmentId: assignmentID})
	if err != nil {
		return nil, err
	}
	if inner != problemsPath || own.Draft == nil {
		return valueAt(inner, own)
	}
	problems, err := d.write.DraftProblems(ctx, &v1.SaveDraftRequest{ProcessId: processID, AssignmentId: assignmentID, Draft: own.Draft})
	if err != nil {
		return nil, err
	}
	return valueAt(problemsPath, &v1.SaveDraftResponse{Problems: problems})
}

func errPartURI() error {
	return refusal.InvalidRequest.New("this is not a part's uri; copy it whole from unread")
}
