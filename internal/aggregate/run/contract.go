// Package run is the aggregate of a verification run, which takes one subject through a contract's
// stages. It also owns the contract's small language. It is pure: Start, Report, Resume and Cancel
// judge commands, and Apply only changes state.
package run

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
	"github.com/assize/assize/internal/protocol"
	"github.com/assize/assize/internal/protocol/jsondoc"
)

// The kinds of stage.
const (
	Program  = "program"
	External = "external"
	Review   = "review"
)

const (
	maxStages            = 16
	maxTitleLength       = 200
	maxDescriptionLength = 10_000
)

var stageKey = regexp.MustCompile(`^[a-z][a-z0-9_]{0,39}$`)

// Contract is an immutable, ordered list of stages.
type Contract struct {
	Title         string  `json:"title"`
	DescriptionMD string  `json:"description_md,omitempty"`
	Stages        []Stage `json:"stages"`

	// JSON is the document in RFC 8785 form, with its pins resolved, and Hash its hash.
	JSON []byte `json:"-"`
	Hash string `json:"-"`
}

// Stage is one check of a contract. A review stage pins a protocol.
type Stage struct {
	Key           string `json:"key"`
	Kind          string `json:"kind"`
	Title         string `json:"title,omitempty"`
	DescriptionMD string `json:"description_md,omitempty"`
	ProtocolID    string `json:"review_protocol_id,omitempty"`
	ProtocolHash  string `json:"review_protocol_hash,omitempty"`
}

// LoadContract reads a stored contract, which is never validated again.
func LoadContract(document []byte) (*Contract, error) {
	value, problems := jsondoc.ParseJSON(document)
	if len(problems) > 0 {
		return nil, errors.New(problems[0].String())
	}
	contract := &Contract{JSON: value.Canonical()}
	contract.Hash = fmt.Sprintf("sha256:%x", sha256.Sum256(contract.JSON))
	if err := json.Unmarshal(contract.JSON, contract); err != nil {
		return nil, err
	}
	if len(contract.Stages) == 0 {
		return nil, errors.New("the contract has no stages")
	}
	return contract, nil
}

// A Pin is what the catalog says of a protocol that a contract names.
type Pin struct {
	Hash, Purpose string
	Yanked        bool
}

// contractReader gathers a contract and everything wrong with it.
type contractReader struct {
	jsondoc.StrictReader
	root               *jsondoc.Value
	problems, warnings refusal.Problems
}

// ReadContract validates an author's YAML or JSON and resolves its pins. find
// returns nil for an unknown protocol.
func ReadContract(source []byte, find func(protocolID string) *Pin) (*Contract, refusal.Problems, error) {
	const refused = "the contract was not published"
	if len(source) > protocol.MaxDocumentBytes {
		return nil, nil, refusal.InvalidContract.New("%s: it is over the limit of %d bytes (256 KiB)", refused, protocol.MaxDocumentBytes)
	}
	var r contractReader
	r.Report = r.problems.Add
	if r.root, r.problems = jsondoc.Parse(source); r.root == nil {
		return nil, nil, r.problems.Refuse(refusal.InvalidContract, refused)
	}
	contract := r.contract(find)
	for _, list := range []refusal.Problems{r.problems, r.warnings} {
		for i := range list {
			list[i].Line, list[i].Column = r.root.Position(list[i].Path)
		}
	}
	if err := r.problems.Refuse(refusal.InvalidContract, refused); err != nil {
		return nil, nil, err
	}
	document, err := json.Marshal(contract)
	if err == nil {
		contract, err = LoadContract(document)
	}
	if err == nil && len(contract.JSON) > protocol.MaxDocumentBytes {
		err = refusal.InvalidContract.New("%s: as JSON it is over the limit of %d bytes (256 KiB)", refused, protocol.MaxDocumentBytes)
	}
	return contract, r.warnings, err
}

func (r *contractReader) contract(find func(string) *Pin) *Contract {
	if !r.Object("", r.root, "title", "description_md", "stages") {
		return nil
	}
	contract := &Contract{Title: r.Text("", r.root, "title"), DescriptionMD: r.Text("", r.root, "description_md")}
	r.problems.RequiredText("/title", contract.Title, maxTitleLength)
	r.problems.Text("/description_md", contract.DescriptionMD, maxDescriptionLength)
	stages := r.root.Get("stages")
	if !stages.Is(jsondoc.Array) || len(stages.Items) == 0 || len(stages.Items) > maxStages {
		r.problems.Add("invalid", "/stages", "must be a list of 1 to %d stages", maxStages)
		return nil
	}
	for i, item := range stages.Items {
		path := fmt.Sprintf("/stages/%d", i)
		if !r.Object(path, item, "key", "kind", "title", "description_md", "review_protocol_id", "review_protocol_hash") {
			continue
		}
		stage := r.stage(item, path, find)
		if slices.ContainsFunc(contract.Stages, func(earlier Stage) bool { return earlier.Key == stage.Key }) {
			r.problems.Add("duplicate", path+"/key", "is the key of an earlier stage")
		}
		contract.Stages = append(contract.Stages, stage)
	}
	return contract
}

func (r *contractReader) stage(item *jsondoc.Value, path string, find func(string) *Pin) Stage {
	text := func(key string) string { return r.Text(path, item, key) }
	stage := Stage{text("key"), text("kind"), text("title"), text("description_md"), text("review_protocol_id"), text("review_protocol_hash")}
	if !stageKey.MatchString(stage.Key) {
		r.problems.Add("invalid", path+"/key", "must be a letter and up to 39 more of a-z, 0-9 and _, such as unit_tests")
	}
	r.problems.Text(path+"/title", stage.Title, maxTitleLength)
	r.problems.Text(path+"/description_md", stage.DescriptionMD, maxDescriptionLength)
	pinned := path + "/review_protocol_id"
	switch pin := find(stage.ProtocolID); {
	case stage.Kind != Review && stage.Kind != Program && stage.Kind != External:
		r.problems.Add("invalid", path+"/kind", "must be %s, %s or %s", Program, External, Review)
	case stage.Kind != Review && stage.ProtocolID+stage.ProtocolHash != "":
		r.problems.Add("invalid", pinned, "belongs on a review stage only")
	case stage.Kind != Review:
	case pin == nil && events.ProtocolID.Fits(stage.ProtocolID):
		r.problems.Add("unknown_protocol", pinned, "no published protocol has the id %s; publish it first, with that id", stage.ProtocolID)
	case pin == nil:
		r.problems.Add("unknown_protocol", pinned, "must be the id of a published protocol, which starts with rpt_")
	case pin.Purpose != "acceptance":
		r.problems.Add("wrong_purpose", pinned, "names a protocol whose purpose is %s, and a stage needs acceptance", pin.Purpose)
	case stage.ProtocolHash != "" && stage.ProtocolHash != pin.Hash:
		r.problems.Add("wrong_hash", path+"/review_protocol_hash", "is not that protocol's hash, %s", pin.Hash)
	default:
		stage.ProtocolHash = pin.Hash
		if pin.Yanked {
			r.warnings.Warn("yanked", pinned, "protocol %s was yanked by its publisher", stage.ProtocolID)
		}
	}
	return stage
}
