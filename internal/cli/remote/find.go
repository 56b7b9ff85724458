// Package remote finds the engine that a command should call, and makes a client for it.
package remote

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/assize/assize/internal/server"
)

// The default locations of an engine.
const (
	DefaultListen = "127.0.0.1:8080"
	DefaultData   = "./assize-data"
	DemoData      = "./assize-demo"
)

// Target is an engine's address and the token to call it with.
type Target struct {
	URL   string
	Token string
	// Data is the data directory in which URL was found, if any.
	Data string
	// CA replaces the system's certificate authorities. It applies only if Data is empty.
	CA *x509.CertPool
	// ActAs names the reviewer for whom a delegate calls, if any.
	ActAs string
}

// CheckURL returns an error if text is not a valid server URL.
func CheckURL(text string) error {
	parsed, err := url.Parse(text)
	if err != nil || parsed.Host == "" || (parsed.Scheme != "http" && parsed.Scheme != "https") {
		return fmt.Errorf("the server %q is not a URL such as http://%s", text, DefaultListen)
	}
	return nil
}

// Find fills in the fields that the user left out of given. It uses a data directory's
// admin token only for the URL recorded in that same directory.
func Find(given Target) (Target, error) {
	given.URL = strings.TrimRight(given.URL, "/")
	if given.URL != "" && given.Token != "" {
		return Target{URL: given.URL, Token: given.Token}, nil
	}
	switch local, err := findLocal(given); {
	case err != nil:
		return Target{}, err
	case local.Data != "":
		return withToken(local)
	case given.URL != "":
		return Target{}, fmt.Errorf("no token for %s: pass --token or set ASSIZE_TOKEN", given.URL)
	case given.Data != "" || given.Token == "":
		return Target{}, errNotServing(given, "--server and --token")
	}
	return Target{URL: "http://" + DefaultListen, Token: given.Token}, nil
}

// FindPublic is Find for the public log, which needs no token.
func FindPublic(given Target) (Target, error) {
	given.URL, given.Token = strings.TrimRight(given.URL, "/"), ""
	switch local, err := findLocal(given); {
	case local.Data != "":
		return local, nil
	case given.URL != "":
		return Target{URL: given.URL}, nil
	default:
		return Target{}, cmp.Or(err, errNotServing(given, "--server"))
	}
}

func dataDirs(given Target) []string {
	if given.Data != "" {
		return []string{given.Data}
	}
	return []string{DefaultData, DemoData}
}

// findLocal returns the engine that serves a data directory, at the given URL if there is one. Its
// Data is empty if there is no such engine.
func findLocal(given Target) (Target, error) {
	for _, dir := range dataDirs(given) {
		named, err := readLine(dir, server.URLFile)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return Target{}, fmt.Errorf("cannot tell which engine serves %s: %w", dir, err)
		}
		if given.URL == "" || given.URL == named {
			return Target{URL: named, Token: given.Token, Data: dir}, nil
		}
	}
	return Target{}, nil
}

func errNotServing(given Target, flags string) error {
	return fmt.Errorf("no engine is serving %s: start one with `engine serve --data %s`, or name another with %s",
		strings.Join(dataDirs(given), " or "), cmp.Or(given.Data, DefaultData), flags)
}

func withToken(target Target) (Target, error) {
	if target.Token != "" {
		return target, nil
	}
	token, err := readLine(target.Data, server.AdminTokenFile)
	if err != nil {
		return Target{}, fmt.Errorf("no token for %s (%w): pass --token or set ASSIZE_TOKEN", target.URL, err)
	}
	target.Token = token
	return target, nil
}

func readLine(dir, name string) (string, error) {
	content, err := os.ReadFile(filepath.Join(dir, name))
	return strings.TrimSpace(string(content)), err
}
