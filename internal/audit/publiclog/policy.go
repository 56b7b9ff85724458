package publiclog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"filippo.io/torchwood"
	"golang.org/x/mod/sumdb/note"
)

// A Policy is a c2sp.org/tlog-policy file: some witnesses, and how many of them must cosign.
type Policy struct {
	Witnesses []Witness
	// logs are the verifier keys of the logs that it names.
	logs   []string
	quorum torchwood.Policy
}

// A Witness cosigns a checkpoint only if that extends the last one that it saw of the same log.
type Witness struct {
	// Name is the policy's own name for it. URL is empty if the policy gives none.
	Name, URL string
	verifier  note.Verifier
}

// ParsePolicy reads a policy file. The library judges the quorum. It gives neither the witnesses'
// addresses nor a way to follow a rotation of the log's key, so those lines are read here too.
func ParsePolicy(text string) (*Policy, error) {
	text, err := cleanPolicy(text)
	if err == nil {
		_, err = torchwood.ParsePolicy([]byte(text))
	}
	if err != nil {
		return nil, err
	}
	policy, withoutLogs := new(Policy), ""
	for line := range strings.Lines(text) {
		switch words := append(strings.Fields(line), "", ""); words[0] {
		case "log":
			policy.logs = append(policy.logs, words[1])
			continue
		case "witness":
			verifier, err := torchwood.NewCosignatureVerifier(words[2])
			if err != nil {
				return nil, err
			}
			for _, other := range policy.Witnesses {
				if other.verifier.Name() == verifier.Name() && other.verifier.KeyHash() == verifier.KeyHash() {
					return nil, fmt.Errorf("the witnesses %q and %q have the same key, so one cosignature would count twice", other.Name, words[1])
				}
			}
			policy.Witnesses = append(policy.Witnesses, Witness{words[1], words[3], verifier})
		}
		withoutLogs += line
	}
	policy.quorum, err = torchwood.ParsePolicy([]byte(withoutLogs))
	return policy, err
}

// cleanPolicy removes comments and extra white space, on some of which the library panics. It refuses
// the lines that the library would read as a weaker quorum than their author meant.
func cleanPolicy(text string) (string, error) {
	lines := strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
	for i, line := range lines {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(line)
		if len(words) > 2 && words[0] == "quorum" {
			return "", fmt.Errorf("line %d: a quorum is one witness or one group; to require several, put them in a group", i+1)
		}
		if len(words) > 3 && words[0] == "group" && len(slices.Compact(slices.Sorted(slices.Values(words[3:])))) < len(words[3:]) {
			return "", fmt.Errorf("line %d: the group names a member twice, so one cosignature would count twice", i+1)
		}
		lines[i] = strings.Join(words, " ")
	}
	return strings.Join(lines, "\n"), nil
}

// ErrNotWitnessed means that a checkpoint lacks cosignatures that a policy asks for.
var ErrNotWitnessed = errors.New("the checkpoint is not cosigned as the policy requires")

// Check checks a checkpoint's cosignatures, and sets its Witnesses and WitnessedAt.
func (p *Policy) Check(checkpoint *Checkpoint) error {
	var signatures []note.Signature
	var signed, silent []string
	for _, witness := range p.Witnesses {
		opened, err := note.Open([]byte(checkpoint.Note), note.VerifierList(witness.verifier))
		if _, absent := errors.AsType[*note.UnverifiedNoteError](err); absent {
			silent = append(silent, witness.Name)
			continue
		} else if err != nil {
			return fmt.Errorf("the cosignature of %s does not match the checkpoint", witness.Name)
		}
		signatures, signed = append(signatures, opened.Sigs[0]), append(signed, witness.Name)
	}
	slices.SortFunc(signatures, func(a, b note.Signature) int { return cmp.Compare(secondsOf(a), secondsOf(b)) })
	for enough := range len(signatures) + 1 {
		if p.quorum.Check(checkpoint.Origin, signatures[:enough]) != nil {
			continue
		}
		if enough > 0 {
			checkpoint.Witnesses, checkpoint.WitnessedAt = signed, time.Unix(secondsOf(signatures[enough-1]), 0).UTC()
		}
		return nil
	}
	return fmt.Errorf("%w: it lacks the cosignature of %s", ErrNotWitnessed, strings.Join(silent, ", "))
}

func secondsOf(cosignature note.Signature) int64 {
	seconds, _ := torchwood.CosignatureTimestamp(cosignature) // it has been verified
	return seconds
}

// Cosignature returns the line of a witness's reply that is its valid cosignature of the checkpoint.
func (w Witness) Cosignature(checkpoint *Checkpoint, reply string) (string, error) {
	opened, err := note.Open([]byte(checkpoint.String()+"\n"+reply), note.VerifierList(w.verifier))
	if err != nil {
		return "", errors.New("its reply holds no valid cosignature by the key in the policy")
	}
	return fmt.Sprintf("— %s %s\n", opened.Sigs[0].Name, opened.Sigs[0].Base64), nil
}
