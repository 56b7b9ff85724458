package signing

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"
	"sync/atomic"

	"github.com/gofrs/flock"

	ev "github.com/assize/assize/gen/assize/events/v1"
	"github.com/assize/assize/internal/aggregate/directory"
	"github.com/assize/assize/internal/store"
)

// KeyFile is the signing key's name in a data directory. The key is never in NATS.
const KeyFile = "signing.key"

// Signer holds the engine's signing key. A new key is written beside the file
// before the log names it, and moved into place afterwards, so that no crash
// leaves the log naming a key that nobody has.
type Signer struct {
	path     string
	key      atomic.Pointer[directory.Key]
	changing sync.Mutex
}

// ErrWrongKey means that the key file does not hold the log's current signing key.
var ErrWrongKey = errors.New("this engine does not have the log's signing key")

// OpenSigner reads the key file, if there is one. current is the log's current public key, or "".
func OpenSigner(path, current string) (*Signer, error) {
	s := &Signer{path: path}
	return s, s.Load(current)
}

// Load reads the key file again. If an interrupted rotation left the log's current key in the
// ".next" file, it first moves that file into place.
func (s *Signer) Load(current string) error {
	if next, err := readKey(s.nextPath()); err == nil && next.Public == current {
		if err := s.promote(); err != nil {
			return err
		}
	}
	key, err := readKey(s.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	s.key.Store(key)
	return nil
}

// promote moves the ".next" key file into place. A missing file is not an error, because another
// engine that shares the file may just have moved it.
func (s *Signer) promote() error {
	if err := os.Rename(s.nextPath(), s.path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (s *Signer) nextPath() string { return s.path + ".next" }

// Key returns the key, or nil if there is no key file.
func (s *Signer) Key() *directory.Key { return s.key.Load() }

// Require fails unless this signer holds the key whose public key is current.
func (s *Signer) Require(current string) error {
	if key := s.Key(); key == nil || key.Public != current {
		return fmt.Errorf("%w, %s: copy %s from another engine or a backup to %s; if it is lost for good, start once with --replace-lost-key",
			ErrWrongKey, current, KeyFile, s.path)
	}
	return nil
}

// Replace generates a new key, calls record to add it to the log, and then signs with it. If
// endorse is set, the previous key endorses the new one.
func (s *Signer) Replace(endorse bool, record func(*ev.KeyAdded) error) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	// Engines that share the file take turns, or one could overwrite a key that the log already names.
	lock := flock.New(s.path + ".lock")
	if err := lock.Lock(); err != nil {
		return fmt.Errorf("write a new signing key: %w", err)
	}
	defer lock.Close()
	// A key left by an earlier try is used again: the log may hold it already.
	next, err := readKey(s.nextPath())
	if errors.Is(err, fs.ErrNotExist) {
		next, err = writeKey(s.nextPath())
	}
	if err != nil {
		return err
	}
	added := &ev.KeyAdded{PublicKey: next.Public}
	if endorse {
		added = s.Key().Endorse(next)
	}
	if err := record(added); err != nil {
		return err
	}
	s.key.Store(next)
	return s.promote()
}

func writeKey(path string) (*directory.Key, error) {
	_, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	encoded, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		return nil, err
	}
	return directory.NewKey(private), store.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encoded}))
}

func readKey(path string) (*directory.Key, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if block, _ := pem.Decode(text); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes)
		if private, ok := parsed.(ed25519.PrivateKey); ok {
			return directory.NewKey(private), nil
		}
	}
	return nil, fmt.Errorf("%s is not an Ed25519 private key in PEM", path)
}

// Pinned calls use with the key file's contents, and blocks key rotation on this engine until use returns.
func (s *Signer) Pinned(use func(text []byte) error) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	text, err := os.ReadFile(s.path)
	if errors.Is(err, os.ErrNotExist) {
		return ErrWrongKey
	}
	if err != nil {
		return err
	}
	return use(text)
}
