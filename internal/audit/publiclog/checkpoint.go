package publiclog

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"filippo.io/torchwood"
	"golang.org/x/mod/sumdb/note"

	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/events"
)

// A Checkpoint is the engine's signed statement of the size and the root of its log.
type Checkpoint struct {
	torchwood.Checkpoint
	// Note is the signed text, with any cosignatures.
	Note string
	// SignedBy is the engine's key whose signature was verified, or "" if none was.
	SignedBy string
	// Witnesses are those of a policy whose cosignatures were verified. WitnessedAt is when
	// enough of them had signed. Both are empty unless a policy has asked for witnesses.
	Witnesses   []string
	WitnessedAt time.Time
}

// Cosigned reports whether the note has a signature besides the engine's, valid or not.
func (c *Checkpoint) Cosigned() bool { return strings.Count(c.Note, "\n— ") > 1 }

// NoteKey returns one of the engine's public keys as a c2sp.org/signed-note verifier key.
func NoteKey(origin, publicKey string) (string, error) {
	key, err := directory.ParsePublicKey(publicKey)
	if err != nil {
		return "", err
	}
	return note.NewEd25519VerifierKey(origin, key)
}

func verifierOf(origin, publicKey string) (note.Verifier, error) {
	key, err := NoteKey(origin, publicKey)
	if err != nil {
		return nil, err
	}
	return note.NewVerifier(key)
}

// signer is the engine's key as a note.Signer.
type signer struct {
	note.Verifier
	key *directory.Key
}

func (s signer) Sign(text []byte) ([]byte, error) { return s.key.SignBytes(text), nil }

// Sign signs a checkpoint. Its text starts with the origin, and nothing else that the key signs starts that way.
func Sign(head torchwood.Checkpoint, key *directory.Key) (*Checkpoint, error) {
	if !events.Origin.Fits(head.Origin) {
		return nil, fmt.Errorf("%.80q is not the origin of a log", head.Origin)
	}
	verifier, err := verifierOf(head.Origin, key.Public)
	if err != nil {
		return nil, err
	}
	signed, err := note.Sign(&note.Note{Text: head.String()}, signer{verifier, key})
	return &Checkpoint{Checkpoint: head, Note: string(signed), SignedBy: key.Public}, err
}

// ErrNoCheckpoint means that a text is not a checkpoint of any engine's log.
var ErrNoCheckpoint = errors.New("it is not a checkpoint")

// Parse reads a checkpoint. It fails if one of the keys is named as its signer and did not sign it.
// If none is named, SignedBy is empty.
func Parse(text string, keys directory.Keys) (*Checkpoint, error) {
	body, _, _ := strings.Cut(text, "\n\n")
	head, err := torchwood.ParseCheckpoint(body + "\n")
	if err != nil || !events.Origin.Fits(head.Origin) || head.N < 1 {
		return nil, ErrNoCheckpoint
	}
	parsed := &Checkpoint{Checkpoint: head, Note: text}
	for _, key := range keys {
		verifier, err := verifierOf(head.Origin, key.PublicKey)
		if err != nil {
			return nil, err
		}
		opened, err := note.Open([]byte(text), note.VerifierList(verifier))
		_, byOthers := errors.AsType[*note.UnverifiedNoteError](err)
		switch {
		case byOthers:
		case err != nil || opened.Text != head.String():
			return nil, errors.New("the checkpoint's signature does not match it: it was changed after it was signed")
		default:
			parsed.SignedBy = key.PublicKey
		}
	}
	return parsed, nil
}

// Trust is what someone who checks a log has got from elsewhere.
type Trust struct {
	// Key is one of the engine's public keys.
	Key string
	// Policy names the witnesses that must have cosigned. It may be nil.
	Policy *Policy
}

// Signers checks a chain of keys, and returns those that may sign: the trusted key and its successors.
func (t Trust) Signers(keys directory.Keys) (directory.Keys, error) {
	if _, err := directory.ParsePublicKey(t.Key); err != nil {
		return nil, err
	}
	if err := keys.Check(); err != nil {
		return nil, fmt.Errorf("the chain of keys is broken: %w", err)
	}
	return keys.TrustedFrom(t.Key), nil
}

// Open reads a checkpoint, and checks who signed it. keys are the chain that came with it.
func (t Trust) Open(text string, keys directory.Keys) (*Checkpoint, error) {
	signers, err := t.Signers(keys)
	if err != nil {
		return nil, err
	}
	checkpoint, err := Parse(text, signers)
	switch {
	case err != nil:
		return nil, err
	case checkpoint.SignedBy == "":
		return nil, errors.New("the checkpoint is signed by neither your key nor one that yours endorsed")
	case t.Policy == nil:
		return checkpoint, nil
	}
	if err := t.checkLog(checkpoint, keys); err != nil {
		return nil, err
	}
	return checkpoint, t.Policy.Check(checkpoint)
}

// checkLog checks that the policy means this log. Witnesses vouch for one history under each
// origin, so an operator who could choose the origin could have two.
func (t Trust) checkLog(checkpoint *Checkpoint, keys directory.Keys) error {
	if len(t.Policy.logs) == 0 && checkpoint.Origin == directory.FirstOrigin(t.Key) {
		return nil
	}
	signer := keys.Index(checkpoint.SignedBy)
	for _, key := range keys[keys.Root(signer) : signer+1] {
		if named, _ := NoteKey(checkpoint.Origin, key.PublicKey); slices.Contains(t.Policy.logs, named) {
			return nil
		}
	}
	named, err := NoteKey(checkpoint.Origin, checkpoint.SignedBy)
	if err != nil {
		return err
	}
	expected := map[bool]string{true: "that your policy names", false: "that your key began"}[len(t.Policy.logs) > 0]
	return fmt.Errorf("%s is not the log %s, so the operator may have started another history. To accept it, add this line to the policy: log %s", checkpoint.Origin, expected, named)
}

// CheckProof checks that a c2sp.org/tlog-proof puts an entry in a checkpoint that Open accepts.
func (t Trust) CheckProof(proof string, entry Entry, keys directory.Keys) (*Included, error) {
	_, text, _ := strings.Cut(proof, "\n\n")
	checkpoint, err := t.Open(text, keys)
	if errors.Is(err, ErrNoCheckpoint) {
		return nil, errors.New("its proof does not end with a checkpoint")
	} else if err != nil {
		return nil, err
	}
	return checkProof(proof, entry, checkpoint)
}

// ErrFork means that two checkpoints are not of one history.
var ErrFork = errors.New("the log has two histories")

// CheckSameHistory checks that the longer of two checkpoints' trees begins with the shorter.
func CheckSameHistory(kept, other *Checkpoint, tiles Tiles) error {
	if kept.Origin != other.Origin {
		return fmt.Errorf("%w: your checkpoint is of the log %s, and this one is of %s. An operator changes the origin to go on after commits were lost", ErrFork, kept.Origin, other.Origin)
	}
	shorter, longer := kept, other
	if kept.N > other.N {
		shorter, longer = other, kept
	}
	same, err := longer.Extends(shorter.Tree, tiles)
	if err == nil && !same {
		err = fmt.Errorf("%w: up to entry %d, it is not the log of your checkpoint", ErrFork, shorter.N)
	}
	return err
}
