package store

import (
	"errors"

	"github.com/nats-io/nats.go"
)

// Access is what external servers ask for besides a URL. Every field may be empty.
type Access struct {
	// CA is a PEM file of the authorities to trust in place of the system's. Cert
	// and Key are a client certificate. All three serve every connection.
	CA, Cert, Key string
	// Creds, FeedCreds and SystemCreds are the credentials files of the users in
	// the log's, the feed's and the system account.
	Creds, FeedCreds, SystemCreds string
	// SystemURL names a user of the system account, who can read whether the servers sync.
	SystemURL string
}

func (a Access) check(opts Options) error {
	switch {
	case (a.Cert == "") != (a.Key == ""):
		return errors.New("--nats-cert and --nats-key go together")
	case opts.URL == "" && (a.Creds != "" || a.SystemURL != ""), opts.URL+opts.FeedURL == "" && a.CA+a.Cert != "":
		return errors.New("credentials or certificates for NATS were given, but no external server; name it with --nats")
	case a.FeedCreds != "" && opts.FeedURL == "":
		return errors.New("--feed-nats-creds goes with --feed-nats")
	case a.SystemCreds != "" && a.SystemURL == "":
		return errors.New("--nats-system-creds goes with --nats-system")
	}
	return nil
}

// login returns how to connect to an external server with one of the credentials files.
func (a Access) login(creds string) []nats.Option {
	// A server that hangs, or a link that drops packets, closes no connection.
	options := []nats.Option{nats.PingInterval(pingInterval), nats.MaxPingsOutstanding(maxPingsUnanswered)}
	if creds != "" {
		options = append(options, nats.UserCredentials(creds))
	}
	if a.CA != "" {
		options = append(options, nats.RootCAs(a.CA))
	}
	if a.Cert != "" {
		options = append(options, nats.ClientCert(a.Cert, a.Key))
	}
	return options
}
