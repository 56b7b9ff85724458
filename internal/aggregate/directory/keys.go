package directory

import (
	"crypto/ed25519"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/refusal"
	"github.com/assize/assize/internal/events"
)

const keyPrefix = "ed25519:"

// A Key signs for the engine.
type Key struct {
	private ed25519.PrivateKey
	// Public is the public key as records and people write it.
	Public string
}

// NewKey wraps a private key.
func NewKey(private ed25519.PrivateKey) *Key {
	return &Key{private, keyPrefix + hex.EncodeToString(private.Public().(ed25519.PublicKey))}
}

// A Statement is the lines of text that get signed. The first line names the kind of statement, so
// that a signature on one kind cannot be reused for another.
type Statement []string

func (s Statement) bytes() []byte { return []byte(strings.Join(s, "\n") + "\n") }

// Sign returns the key's signature of a statement, in hex.
func (k *Key) Sign(statement Statement) string {
	return hex.EncodeToString(k.SignBytes(statement.bytes()))
}

// SignBytes returns the key's signature of a message in a standard format. The message must start
// in a way that no Statement does.
func (k *Key) SignBytes(message []byte) []byte { return ed25519.Sign(k.private, message) }

// ParsePublicKey decodes a public key's text.
func ParsePublicKey(text string) (ed25519.PublicKey, error) {
	digits, prefixed := strings.CutPrefix(text, keyPrefix)
	key, err := hex.DecodeString(digits)
	if !prefixed || err != nil || len(key) != ed25519.PublicKeySize || hex.EncodeToString(key) != digits {
		return nil, fmt.Errorf("a public key is %s and 64 lower-case hex digits, as `engine key` prints it", keyPrefix)
	}
	return key, nil
}

// SignedBy reports whether signature is a valid signature of the statement by the public key.
func (s Statement) SignedBy(publicKey, signature string) bool {
	key, keyErr := ParsePublicKey(publicKey)
	raw, err := hex.DecodeString(signature)
	return keyErr == nil && err == nil && ed25519.Verify(key, s.bytes(), raw)
}

func endorsement(publicKey string) Statement { return Statement{"assize.key/v1", publicKey} }

// Endorse returns the event that makes next the successor of k.
func (k *Key) Endorse(next *Key) *ev.KeyAdded {
	return &ev.KeyAdded{PublicKey: next.Public, Endorsement: k.Sign(endorsement(next.Public))}
}

// Keys are the engine's public keys, oldest first. Each is endorsed by the one
// before it, unless that one was lost.
type Keys []*ev.KeyAdded

// Check fails if a key is malformed, or has an endorsement that the key before it did not sign.
func (keys Keys) Check() error {
	for i, key := range keys {
		if _, err := ParsePublicKey(key.PublicKey); err != nil {
			return fmt.Errorf("key %d: %w", i+1, err)
		}
		if key.Endorsement != "" && (i == 0 || !endorsement(key.PublicKey).SignedBy(keys[i-1].PublicKey, key.Endorsement)) {
			return fmt.Errorf("key %d is not endorsed by the key before it", i+1)
		}
	}
	return nil
}

// Index returns the place of a public key in the chain, or -1.
func (keys Keys) Index(publicKey string) int {
	return slices.IndexFunc(keys, func(key *ev.KeyAdded) bool { return key.PublicKey == publicKey })
}

// Root returns the index of the oldest key from which an unbroken chain of endorsements leads to
// the key at index.
func (keys Keys) Root(index int) int {
	for index > 0 && keys[index].Endorsement != "" {
		index--
	}
	return index
}

// TrustedFrom returns the given key and those that an unbroken chain of endorsements leads to from
// it. It returns none if the key is not in the chain.
func (keys Keys) TrustedFrom(publicKey string) Keys {
	first := keys.Index(publicKey)
	if first < 0 {
		return nil
	}
	end := first + 1
	for end < len(keys) && keys[end].Endorsement != "" {
		end++
	}
	return keys[first:end]
}

// Current returns the public key that signs now, or "" if there is none yet.
func (keys Keys) Current() string {
	if len(keys) == 0 {
		return ""
	}
	return keys[len(keys)-1].PublicKey
}

// AddKey makes a key the one that signs. A repeat gives no events.
func (d *State) AddKey(added *ev.KeyAdded) ([]*ev.Event, error) {
	if d.Keys.Current() == added.PublicKey {
		return nil, nil
	}
	if d.Keys.Index(added.PublicKey) >= 0 || append(slices.Clip(d.Keys), added).Check() != nil {
		return nil, refusal.StaleKey.New("this engine's signing key has been replaced; give it the current key file")
	}
	return events.Wrap(added), nil
}
