package store

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// The engine has an account to itself, because subject permissions do not keep
// other users of an account from reading the log or appending to it. The name
// is part of the path on disk. This is configuration text because only accounts
// declared so have their stored bytes counted when the server sizes its limit.
const accountsConfig = `accounts { ENGINE { jetstream: enabled, users: [{user: engine, password: %q, allowed_connection_types: [IN_PROCESS]}] }, %s }`

// embed starts a server within this process, and returns how to connect to it.
func (s *Store) embed(opts Options) ([]nats.Option, error) {
	dir := filepath.Join(opts.Dir, natsDir)
	if _, err := os.Stat(dir); opts.ReadOnly && errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("open the log in %s: %w", opts.Dir, ErrNotCreated)
	}
	config := &server.Options{
		ServerName:        "assize",
		DontListen:        true,
		NoSigs:            true,
		JetStream:         true,
		StoreDir:          dir,
		SyncAlways:        true,
		JetStreamMaxStore: cmp.Or(opts.MaxBytes, 1<<60), // left to itself, it would go by the room at start for good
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
	logger := &serverLogger{to: s.logger.With("component", "nats"), space: s.space}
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
	s.space.reopen.Store(new(func() error {
		if err := srv.ShutdownJetStream(); err != nil {
			return err
		}
		return srv.EnableJetStream(new(streams)) // a copy, to whose StoreDir the server adds a subdirectory
	}))
	s.closers = append(s.closers, s.space.stop) // before the server stops
	if opts.FeedListen != "" {
		if err := writeFeedURL(urlFile, srv.Addr(), theirPassword, opts.FeedTLS != nil); err != nil {
			return nil, err
		}
		s.feedLogin = []nats.Option{nats.InProcessServer(srv), nats.UserInfo("feed", password)}
	}
	return []nats.Option{nats.InProcessServer(srv), nats.UserInfo("engine", password)}, nil
}

// serverLogger passes on the server's warnings and errors. It keeps a fatal
// one, which is the only way in which the server says why it did not start.
type serverLogger struct {
	to    *slog.Logger
	space *space
	fatal atomic.Pointer[string]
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
	l.space.noteFailure(args)
	l.to.Error(fmt.Sprintf(format, args...))
}

func (l *serverLogger) Fatalf(format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	l.fatal.Store(&message)
	l.to.Error(message)
}
