package store

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// accountsConfig gives the engine an account of its own, because subject permissions
// do not keep other users of an account from reading the log or appending to it. The
// account's name is part of the path on disk.
//
// The accounts are declared as configuration text, because the server counts the bytes
// already stored only for such accounts when it works out its storage limit.
const accountsConfig = `accounts { ENGINE { jetstream: enabled, users: [{user: engine, password: %q, allowed_connection_types: [IN_PROCESS]}] }, %s }`

// embed starts a server within this process, and returns how to connect to it.
func (s *Store) embed(opts Options) ([]nats.Option, error) {
	dir := filepath.Join(opts.Dir, natsDir)
	if _, err := os.Stat(dir); opts.ReadOnly && errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("open the log in %s: %w", opts.Dir, ErrNotCreated)
	}
	if err := removeLeftovers(dir); err != nil {
		return nil, err
	}
	config := &server.Options{
		ServerName:        "assize",
		DontListen:        true,
		NoSigs:            true,
		JetStream:         true,
		StoreDir:          dir,
		SyncAlways:        true,
		JetStreamMaxStore: cmp.Or(opts.MaxBytes, 1<<60), // the default is fixed by the free space at start
	}
	password := rand.Text()
	urlFile := filepath.Join(opts.Dir, FeedURLFile)
	var subscribers, theirPassword string
	if opts.FeedListen != "" {
		var err error
		if theirPassword, err = subscriberPassword(urlFile); err != nil {
			return nil, err
		}
		if err := listenOn(config, opts.FeedListen, opts.FeedTLS); err != nil {
			return nil, err
		}
		subscribers = fmt.Sprintf(subscribersAccount, password, theirPassword)
	}
	if err := config.ProcessConfigString(fmt.Sprintf(accountsConfig, password, subscribers)); err != nil {
		return nil, fmt.Errorf("configure the embedded NATS server: %w", err)
	}
	srv, err := server.NewServer(config)
	if err != nil {
		return nil, fmt.Errorf("create the embedded NATS server: %w", err)
	}
	logger := &serverLogger{to: s.logger.With("component", "nats"), failures: s.failures}
	srv.SetLogger(logger, false, false)
	s.closers = append(s.closers, func() error {
		srv.Shutdown()
		srv.WaitForShutdown()
		return nil
	})
	srv.Start() // returns once the streams are recovered
	if fatal := logger.fatal.Load(); fatal != nil {
		return nil, fmt.Errorf("start the embedded NATS server: %s", *fatal)
	}
	if !srv.ReadyForConnections(requestTimeout) {
		return nil, errors.New("the embedded NATS server did not become ready")
	}
	streams := *srv.JetStreamConfig()
	streams.StoreDir = dir
	s.failures.reopen.Store(new(func() error { return reopenStreams(srv, streams) }))
	s.closers = append(s.closers, s.space.stop) // before the server stops
	if opts.FeedListen != "" {
		if err := writeFeedURL(urlFile, srv.Addr(), theirPassword, opts.FeedTLS != nil); err != nil {
			return nil, err
		}
		s.feedLogin = []nats.Option{nats.InProcessServer(srv), nats.UserInfo("feed", password)}
	}
	return []nats.Option{nats.InProcessServer(srv), nats.UserInfo("engine", password)}, nil
}

// removeLeftovers deletes the temporary copies of blocks that a stopped server was writing when it
// was killed. The server never deletes them itself, and they would keep values that are erased later.
func removeLeftovers(dir string) (err error) {
	for _, suffix := range []string{".new", ".tmp"} {
		found, _ := fs.Glob(os.DirFS(dir), "jetstream/*/streams/*/msgs/*"+suffix) // fails only for a malformed pattern
		for _, name := range found {
			err = errors.Join(err, os.Remove(filepath.Join(dir, name)))
		}
	}
	return err
}

// reopenStreams stops the server's streams and reads them from disk again.
func reopenStreams(srv *server.Server, config server.JetStreamConfig) error {
	dir := config.StoreDir // which the server changes
	if err := errors.Join(srv.ShutdownJetStream(), removeLeftovers(dir)); err != nil {
		return err
	}
	stored, err := os.ReadDir(filepath.Join(dir, "jetstream", "ENGINE", "streams"))
	if err != nil {
		return err
	}
	if err := srv.EnableJetStream(&config); err != nil {
		return err
	}
	// The server passes over a stream that it cannot open.
	opened, err := srv.JszAccount(&server.JSzOptions{Account: "ENGINE", Streams: true})
	if err != nil {
		return err
	}
	for _, entry := range stored {
		name := entry.Name()
		if strings.HasPrefix(name, "ASSIZE_") && !slices.ContainsFunc(opened.Streams, func(s server.StreamDetail) bool { return s.Name == name }) {
			return fmt.Errorf("%s could not be opened", name)
		}
	}
	return nil
}

// serverLogger passes on the server's warnings and errors. It also keeps a fatal
// error, because the server has no other way to say why it did not start.
type serverLogger struct {
	to       *slog.Logger
	failures *writeFailures
	fatal    atomic.Pointer[string]
}

func (*serverLogger) Tracef(string, ...any)  {}
func (*serverLogger) Debugf(string, ...any)  {}
func (*serverLogger) Noticef(string, ...any) {}

func (l *serverLogger) Warnf(format string, args ...any) {
	if format == "Plaintext passwords detected, use nkeys or bcrypt" {
		return // the passwords are random, and in no configuration file
	}
	l.to.Warn(fmt.Sprintf(format, args...))
}

func (l *serverLogger) Errorf(format string, args ...any) {
	l.failures.noteLogged(format, args)
	l.to.Error(fmt.Sprintf(format, args...))
}

func (l *serverLogger) Fatalf(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	l.fatal.Store(&message)
	l.to.Error(message)
}

// FeedURLFile in the data directory holds the URL with which subscribers connect to
// the embedded server. Their password stays the same until the file is deleted.
const FeedURLFile = "feed.url"

// maxSubscribers bounds the embedded server's connections.
const maxSubscribers = 1024

// subscribersAccount declares the feed's account. Its subscriber may read the feed and
// manage consumers of it, and can do nothing else.
const subscribersAccount = `SUBSCRIBERS { jetstream: enabled, users: [
	{user: feed, password: %q, allowed_connection_types: [IN_PROCESS]}
	{user: subscriber, password: %q, permissions: {
		subscribe: ["_INBOX.>"]
		publish: [
			"$JS.API.INFO", "$JS.API.STREAM.NAMES", "$JS.API.STREAM.LIST", "$JS.API.STREAM.INFO.*", "$JS.API.STREAM.MSG.GET.*"
			"$JS.API.CONSUMER.>", "$JS.ACK.>", "$JS.FC.>"
		]
	}}
]}`

// subscriberPassword returns the password in the file, or a new one if there is no file.
func subscriberPassword(path string) (string, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, os.ErrNotExist) {
		// It starts with a letter, because nats.js takes the first digits after a colon in a URL for the port.
		return "P" + rand.Text(), nil
	}
	if err != nil {
		return "", err
	}
	if saved, err := url.Parse(strings.TrimSpace(string(text))); err == nil {
		if password, _ := saved.User.Password(); password != "" {
			return password, nil
		}
	}
	return "", fmt.Errorf("%s is not a URL with a password; delete it to give subscribers a new one", path)
}

// listenOn makes the server open a port. As with net.Listen, port 0 is any free one.
func listenOn(config *server.Options, address string, secure *tls.Config) error {
	host, digits, err := net.SplitHostPort(address)
	port, badPort := strconv.ParseUint(digits, 10, 16)
	if err != nil || badPort != nil {
		return fmt.Errorf("the address for subscribers, %.80q, is not HOST:PORT, such as 127.0.0.1:4222", address)
	}
	config.DontListen, config.Host, config.Port = false, host, int(port)
	config.TLSConfig, config.MaxConn = secure, maxSubscribers
	if port == 0 {
		config.Port = server.RANDOM_PORT
	}
	return nil
}

func writeFeedURL(path string, listening net.Addr, password string, secure bool) error {
	address := *listening.(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	ready := url.URL{Scheme: "nats", User: url.UserPassword("subscriber", password), Host: address.String()}
	if secure {
		ready.Scheme = "tls"
	}
	return WriteFile(path, []byte(ready.String()+"\n"))
}
