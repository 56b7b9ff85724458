package store_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/assize/assize/internal/store"
	"github.com/assize/assize/internal/store/storetest"
)

// shipped starts one server, without its peers, from the shipped configuration.
func shipped(t *testing.T, site storetest.Site, change func(*server.Options)) *server.Server {
	t.Helper()
	for name, value := range site.Environment("north", t.TempDir()) {
		t.Setenv(name, value)
	}
	options, err := server.ProcessConfigFile(storetest.ShippedConfig())
	check(t, err)
	options.Cluster, options.NoSigs, options.HTTPHost, options.HTTPPort = server.ClusterOpts{}, true, "127.0.0.1", server.RANDOM_PORT
	change(options)
	return storetest.Serve(t, options)
}

// opening returns what opening a store logs, followed by its error.
func opening(t *testing.T, options store.Options) string {
	t.Helper()
	var said bytes.Buffer
	options.Dir, options.Logger = t.TempDir(), slog.New(slog.NewTextHandler(&said, nil))
	s, err := store.Open(t.Context(), options)
	if err != nil {
		return said.String() + "refused: " + err.Error()
	}
	check(t, s.Close())
	return said.String()
}

func TestExternalServersAreReachedAndChecked(t *testing.T) {
	site, stranger := storetest.NewSite(t), storetest.NewSite(t)
	good := shipped(t, site, func(*server.Options) {})
	lax := shipped(t, site, func(o *server.Options) { o.SyncAlways = false })
	mutual := shipped(t, site, func(o *server.Options) {
		var err error
		o.TLSConfig, err = server.GenTLSConfig(&server.TLSConfigOpts{CertFile: site.Cert, KeyFile: site.Key, CaFile: site.Cert, Verify: true})
		check(t, err)
	})
	as := func(user string, srv *server.Server) string { return site.URL(user, srv.Addr().String()) }
	monitor := func(srv *server.Server) string { return "http://" + srv.MonitorAddr().String() }
	const unsynced = "refused: NATS acknowledges writes before they are on disk"
	for name, c := range map[string]struct {
		srv    *server.Server
		change func(*store.Options)
		want   string
	}{
		"the shipped configuration": {good, func(*store.Options) {}, ""},
		"by the monitoring port":    {good, func(o *store.Options) { o.Access.SystemURL = monitor(good) }, ""},
		"no way to ask":             {good, func(o *store.Options) { o.Access.SystemURL = "" }, "WARN msg=\"cannot tell whether NATS syncs"},
		"no sync":                   {lax, func(*store.Options) {}, unsynced + ", on north"},
		"no sync, by monitoring":    {lax, func(o *store.Options) { o.Access.SystemURL = monitor(lax) }, unsynced},
		"no sync, only reading":     {lax, func(o *store.Options) { o.ReadOnly = true }, "start an engine first"},
		"another server's settings": {lax, func(o *store.Options) { o.Access.SystemURL = as("settings", good) }, "refused: --nats-system does not reach"},
		"not a system user":         {good, func(o *store.Options) { o.Access.SystemURL = as("feed", good) }, "must be in the system account"},
		"a wrong password":          {good, func(o *store.Options) { o.URL = stranger.URL("engine", good.Addr().String()) }, "Authorization Violation"},
		"another authority":         {good, func(o *store.Options) { o.Access.CA = stranger.Cert }, "unknown authority"},
		"a client certificate":      {mutual, func(o *store.Options) { o.Access.Cert, o.Access.Key = site.Cert, site.Key }, ""},
		"no client certificate":     {mutual, func(*store.Options) {}, "refused: connect to NATS"},
		"a certificate and no key":  {mutual, func(o *store.Options) { o.Access.Cert = site.Cert }, "go together"},
		"no server named":           {good, func(o *store.Options) { o.URL = "" }, "name it with --nats"},
	} {
		options := store.Options{URL: as("engine", c.srv), FeedURL: as("feed", c.srv), Access: store.Access{CA: site.Cert, SystemURL: as("settings", c.srv)}}
		c.change(&options)
		if said := opening(t, options); !strings.Contains(said, c.want) || (c.want == "" && said != "") || strings.Contains(said, "tls://") {
			t.Errorf("%s: got %q, want %q", name, said, c.want)
		}
	}
}

func TestEachAccountHasItsCredentialsFile(t *testing.T) {
	operator, err := nkeys.CreateOperator()
	check(t, err)
	public := func(pair nkeys.KeyPair) string { key, err := pair.PublicKey(); check(t, err); return key }
	accounts := new(server.MemAccResolver)
	account := func(storage int64) (id, credsFile string) {
		owner, err := nkeys.CreateAccount()
		check(t, err)
		claims := jwt.NewAccountClaims(public(owner))
		claims.Limits.DiskStorage, claims.Limits.MemoryStorage = storage, storage
		token, err := claims.Encode(operator)
		check(t, err)
		check(t, accounts.Store(claims.Subject, token))
		user, err := nkeys.CreateUser()
		check(t, err)
		token, err = jwt.NewUserClaims(public(user)).Encode(owner)
		check(t, err)
		seed, err := user.Seed()
		check(t, err)
		creds, err := jwt.FormatUserConfig(token, seed)
		check(t, err)
		credsFile = filepath.Join(t.TempDir(), "user.creds")
		check(t, os.WriteFile(credsFile, creds, 0o600))
		return claims.Subject, credsFile
	}
	var access store.Access
	var system string
	_, access.Creds = account(jwt.NoLimit)
	_, access.FeedCreds = account(jwt.NoLimit)
	system, access.SystemCreds = account(0)
	url := storetest.Serve(t, &server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoSigs: true, JetStream: true, StoreDir: t.TempDir(), SyncAlways: true,
		TrustedKeys: []string{public(operator)}, AccountResolver: accounts, SystemAccount: system,
	}).ClientURL()
	access.SystemURL = url
	if said := opening(t, store.Options{URL: url, FeedURL: url, Access: access}); said != "" {
		t.Errorf("with credentials: %s", said)
	}
	if said := opening(t, store.Options{URL: url}); !strings.Contains(said, "Authorization Violation") {
		t.Errorf("without credentials: %s", said)
	}
}

func TestBucketsAndFilesThatCouldLoseDataAreRefused(t *testing.T) {
	url, ctx := storetest.Server(t), t.Context()
	s, js := open(t, store.Options{URL: url}), admin(t, url)
	for name, reopen := range map[string]func() error{
		"ASSIZE_BUCKET_people": func() error { _, err := s.Bucket(ctx, "people"); return err },
		"ASSIZE_CHUNKS":        func() error { _, err := s.Blobs(ctx); return err },
	} {
		check(t, reopen())
		safe, err := js.Stream(ctx, name)
		check(t, err)
		for want, spoil := range map[string]func(*jetstream.StreamConfig){
			"max_bytes is set":    func(c *jetstream.StreamConfig) { c.MaxBytes = 1 << 20 },
			"max_msgs is set":     func(c *jetstream.StreamConfig) { c.MaxMsgs = 1 },
			"storage is not file": func(c *jetstream.StreamConfig) { c.Storage = jetstream.MemoryStorage },
			"deny_purge is on":    func(c *jetstream.StreamConfig) { c.DenyPurge = true },
		} {
			config := safe.CachedInfo().Config
			spoil(&config)
			check(t, js.DeleteStream(ctx, name))
			_, err := js.CreateStream(ctx, config)
			check(t, err)
			if got := fmt.Sprint(reopen()); !strings.Contains(got, want) || !strings.Contains(got, name) {
				t.Errorf("%s, where %s: got %s", name, want, got)
			}
		}
	}
}

// announcing returns the address of a proxy to a server, which tells clients that it is of another version.
func announcing(t *testing.T, version, url string) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	carry := func(near net.Conn) {
		defer near.Close()
		far, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(url, "nats://"))
		if err != nil {
			return
		}
		go func() { _, _ = io.Copy(far, near); _ = far.Close() }()
		for lines := bufio.NewReader(far); err == nil; {
			var line []byte
			line, err = lines.ReadBytes('\n')
			_, _ = near.Write(regexp.MustCompile(`^(INFO .*"version":")[^"]*`).ReplaceAll(line, []byte("${1}"+version)))
		}
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			go carry(near)
		}
	}()
	return "nats://" + listener.Addr().String()
}

func TestAServerThatIsTooOldIsRefusedBeforeAnythingIsCreated(t *testing.T) {
	url := storetest.Server(t)
	for _, version := range []string{"1.99.0", "2.9.25", "2.11.17", "2.12.15"} {
		_, err := tryOpen(t, store.Options{URL: announcing(t, version, url)})
		if said := fmt.Sprint(err); !strings.Contains(said, "version "+version) || !strings.Contains(said, "needs 2.14 or later") {
			t.Errorf("%s gives %s", version, said)
		}
	}
	for name := range admin(t, url).StreamNames(t.Context()).Name() {
		t.Errorf("%s was created", name)
	}
	for _, version := range []string{"2.14.0", "2.100.1-RC.1", "3.0.0"} {
		open(t, store.Options{URL: announcing(t, version, url)})
	}
}

func TestAnExternalServerTakesBatchesAndScrubs(t *testing.T) {
	url := storetest.Server(t)
	first, second := open(t, store.Options{URL: url}), open(t, store.Options{URL: url})
	written := make([][]store.Entry, 48)
	together(len(written), func(i int) { written[i] = fill(t, first.Log(), fmt.Sprint("a.", i), 10, 0) })
	for i, entries := range written {
		wantLoad(t, second.Log(), fmt.Sprint("a.", i), 0, entries)
	}
	if head, err := open(t, store.Options{URL: url}).Log().Head(t.Context()); head != 480 || err != nil {
		t.Errorf("the log ends at %d, %v", head, err)
	}
	scrubWhileCounting(t, bucket(t, first), bucket(t, second))
}
