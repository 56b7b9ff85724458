package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// Access holds what is needed to connect to external servers, besides their URL. Every
// field may be empty.
type Access struct {
	// CA is a PEM file of the authorities to trust in place of the system's. Cert and
	// Key are a client certificate. All three are used for every connection.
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

// login returns the options for connecting to an external server with one of the
// credentials files.
func (a Access) login(creds string) []nats.Option {
	// Only pings reveal a server that hangs or a link that drops packets, because
	// neither closes the connection.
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

func (s *Store) connect(ctx context.Context, opts Options) (err error) {
	if err := opts.Access.check(opts); err != nil {
		return err
	}
	login := opts.Access.login(opts.Access.Creds)
	s.feedLogin = opts.Access.login(opts.Access.FeedCreds)
	if opts.URL == "" {
		if login, err = s.embed(opts); err != nil {
			return err
		}
	}
	if s.conn, s.js, err = s.dial(opts.URL, login); err != nil {
		return err
	}
	if err := checkVersion(s.conn); err != nil {
		return err
	}
	var chunkJS jetstream.JetStream
	if s.chunkConn, chunkJS, err = s.dial(opts.URL, login); err != nil {
		return err
	}
	if s.stayWithMajority(chunkJS, chunkStream); opts.URL == "" || opts.ReadOnly {
		return nil
	}
	return s.checkSynced(ctx, opts.Access)
}

// The oldest NATS server that can end a batch with a message that it does not store.
const minMajor, minMinor = 2, 14

// checkVersion refuses a server that is too old.
func checkVersion(conn *nats.Conn) error {
	version := conn.ConnectedServerVersion()
	if version == "" {
		return nats.ErrDisconnected
	}
	var major, minor int
	if _, err := fmt.Sscanf(version, "%d.%d", &major, &minor); err != nil || cmp.Or(cmp.Compare(major, minMajor), cmp.Compare(minor, minMinor)) < 0 {
		return fmt.Errorf("the NATS server at %s is version %s, and Assize needs %d.%d or later; upgrade it", conn.ConnectedAddr(), version, minMajor, minMinor)
	}
	return nil
}

// dial makes a connection that lasts until the store is closed.
func (s *Store) dial(address string, login []nats.Option) (*nats.Conn, jetstream.JetStream, error) {
	options := []nats.Option{
		nats.Name("assize"),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(reconnectPause),
		nats.IgnoreAuthErrorAbort(), // a server that is starting, or slow, can refuse a good password
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) {
			s.logger.Warn("lost the connection to NATS; reconnecting", "error", err)
		}),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			s.logger.Warn("NATS reported an error", "error", err)
		}),
	}
	conn, err := nats.Connect(address, append(options, login...)...)
	if malformed, ok := errors.AsType[*url.Error](err); ok {
		// The whole error would quote the URL, which may hold a password.
		return nil, nil, fmt.Errorf("the NATS URL is not like nats://HOST:PORT: %w", malformed.Err)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("connect to NATS: %w", err)
	}
	s.closers = append(s.closers, func() error { conn.Close(); return nil })
	if conn.MaxPayload() < maxMessageBytes {
		return nil, nil, fmt.Errorf("the NATS server's max_payload is %d bytes; raise it to at least %d", conn.MaxPayload(), maxMessageBytes)
	}
	js, err := jetstream.New(conn)
	return conn, js, err
}
