package events

import (
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// The aggregates of which there is only one.
const (
	Directory = "directory"
	Catalog   = "catalog"
)

// A Family is a kind of aggregate of which there are many, each with an id.
type Family string

// The families of aggregates.
const (
	Processes Family = "process."
	Runs      Family = "run."
	Documents Family = "document."
	Samples   Family = "sample."
)

// Aggregate names the member of the family that has this id.
func (f Family) Aggregate(id string) string { return string(f) + id }

// ID returns the id of the named aggregate, if it is of this family.
func (f Family) ID(aggregate string) (string, bool) { return strings.CutPrefix(aggregate, string(f)) }

// A Prefix starts every id of one kind of thing.
type Prefix string

// The prefixes of ids.
const (
	UserID         Prefix = "usr_"
	TokenID        Prefix = "tok_"
	OrganizationID Prefix = "org_"
	CampaignID     Prefix = "cmp_"
	ProtocolID     Prefix = "rpt_"
	ProcessID      Prefix = "rpr_"
	AssignmentID   Prefix = "ras_"
	SkillVersionID Prefix = "skv_"
	ContractID     Prefix = "vct_"
	RunID          Prefix = "vrn_"
	SampleID       Prefix = "smp_"
	EventID        Prefix = "evt_"
	WebhookID      Prefix = "whk_"
	MaterialID     Prefix = "mat_"
	// Origin starts the name of a public log. No other statement that the key signs starts with
	// it, so a checkpoint cannot be mistaken for one.
	Origin Prefix = "assize.log/"
)

var idEncoding = base32.NewEncoding("0123456789abcdefghjkmnpqrstvwxyz").WithPadding(base32.NoPadding)

// Derive returns a deterministic id: the same prefix and parts always give the same id.
func (p Prefix) Derive(parts ...string) string {
	input := append(make([]byte, 0, 128), p...)
	for _, part := range parts {
		input = append(binary.AppendUvarint(input, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(input)
	return string(p) + idEncoding.EncodeToString(sum[:16])
}

// Fits reports whether id is the prefix and 10 to 32 of a-z and 0-9.
func (p Prefix) Fits(id string) bool {
	rest, ok := strings.CutPrefix(id, string(p))
	return ok && len(rest) >= 10 && len(rest) <= 32 &&
		!strings.ContainsFunc(rest, func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
}

// OrNamed returns idOrName unchanged if it is an id with this prefix. Otherwise it treats it as a
// group's name, and derives the id from that.
func (p Prefix) OrNamed(idOrName string) string {
	if p.Fits(idOrName) {
		return idOrName
	}
	return p.Derive("name", idOrName)
}

// Word returns a status or an outcome as people say it: "accept" for
// OUTCOME_ACCEPT, and "" for an unspecified one.
func Word(value protoreflect.Enum) string {
	known := value.Descriptor().Values().ByNumber(value.Number())
	if known == nil || value.Number() == 0 {
		return ""
	}
	name := string(known.Name())
	return strings.ToLower(name[strings.LastIndexByte(name, '_')+1:])
}
