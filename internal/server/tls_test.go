package server_test

import (
	"crypto/tls"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	v1 "github.com/assize/assize/gen/assize/v1"
	"github.com/assize/assize/internal/cli/remote"
	"github.com/assize/assize/internal/server"
	. "github.com/assize/assize/internal/server/servertest"
	"github.com/assize/assize/internal/store/storetest"
)

// The data directory is a file, so settings that pass the check fail at the next step, and nothing is ever bound.
func TestPlainTextBeyondLoopbackIsRefused(t *testing.T) {
	t.Parallel()
	const passed = "not a directory"
	file := filepath.Join(t.TempDir(), "file")
	Must(0, os.WriteFile(file, nil, 0o600))(t)
	proxy, self := server.Exposure{BehindProxy: true}, server.Exposure{SelfSigned: true}
	for _, test := range []struct {
		server.Options
		want string
	}{
		{server.Options{Listen: ":8080"}, "plain HTTP"},
		{server.Options{Listen: "0.0.0.0:8080"}, "--behind-proxy"},
		{server.Options{Listen: "[::]:8080"}, "plain HTTP"},
		{server.Options{Listen: "192.0.2.1:8080", PublicURL: "https://reviews.example.org"}, "plain HTTP"},
		{server.Options{Listen: "localhost.example.org:8080"}, "plain HTTP"},
		{server.Options{Listen: "127.0.0.1:0", NATSListen: ":4222", Exposure: proxy}, "plain NATS"},
		{server.Options{Listen: ":8443", Exposure: self}, "--public-url"},
		{server.Options{Listen: ":8443", Exposure: self, PublicURL: "http://reviews.example.org"}, "https://"},
		{server.Options{Listen: ":8443", Exposure: server.Exposure{KeyFile: "key"}}, "go together"},
		{server.Options{Listen: "localhost:0"}, passed},
		{server.Options{Listen: "[::1]:0"}, passed},
		{server.Options{Listen: ":8080", Exposure: proxy}, passed},
		{server.Options{Listen: ":8443", NATSListen: ":4222", Exposure: self, PublicURL: "https://reviews.example.org"}, passed},
	} {
		test.DataDir = filepath.Join(file, "data")
		if _, err := server.Start(t.Context(), test.Options); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s and %s with %+v gave %v, want %q", test.Listen, test.NATSListen, test.Exposure, err, test.want)
		}
	}
}

func selfSigned(o *server.Options) { o.Exposure.SelfSigned = true }

func TestASelfSignedCertificateLastsAndCoversSubscribers(t *testing.T) {
	t.Parallel()
	e := Start(t, selfSigned, func(o *server.Options) { o.PublicURL, o.NATSListen = "https://192.168.1.20:8443", "127.0.0.1:0" })
	first := e.Fingerprint()
	e.Stop()
	if e.Restart(); e.Fingerprint() != first || len(first) != 95 {
		t.Errorf("the fingerprint went from %s to %s", first, e.Fingerprint())
	}
	trusted := Must(remote.ReadCA(filepath.Join(e.Options.DataDir, server.CertificateFile)))(t)
	colleague := &http.Transport{ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{RootCAs: trusted, ServerName: "192.168.1.20"}}
	response, err := (&http.Client{Transport: colleague}).Get(e.URL() + "/healthz")
	if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusOK || response.ProtoMajor != 2 {
		t.Fatalf("got %v, %v", response, err)
	}
	colleague.CloseIdleConnections()

	address := SubscriberURL(t, e.Options.DataDir)
	Must(storetest.Subscribe(t, address, nats.Secure(&tls.Config{RootCAs: trusted})).AccountInfo(t.Context()))(t)
	if _, err := nats.Connect(strings.Replace(address, "tls://", "nats://", 1)); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("a subscriber that asked for no TLS got %v", err)
	}

	e.Stop()
	e.Options.PublicURL = "https://reviews.example.org"
	if e.Restart(); e.Fingerprint() == first {
		t.Error("another host has the same certificate")
	}
}

func TestACertificateIsReadAgainWhenItsFilesChange(t *testing.T) {
	t.Parallel()
	old, renewed, dir := Start(t, selfSigned), Start(t, selfSigned), t.TempDir()
	install := func(from *Engine, name string) string {
		path := filepath.Join(dir, name)
		Must(0, os.WriteFile(path, Must(os.ReadFile(filepath.Join(from.Options.DataDir, "self-signed.pem")))(t), 0o600))(t)
		return path
	}
	e := Start(t, func(o *server.Options) {
		o.Exposure = server.Exposure{CertFile: install(old, "cert"), KeyFile: install(old, "key")}
	})
	// A client knows the engine by the certificate in a data directory.
	showsCertificateOf := func(owner *Engine) bool {
		client := remote.NewClient(remote.Target{URL: e.URL(), Token: e.Admin.Token, Data: owner.Options.DataDir})
		_, err := client.Directory.GetCaller(t.Context(), new(v1.GetCallerRequest))
		return err == nil
	}
	if install(renewed, "cert"); !showsCertificateOf(old) || showsCertificateOf(renewed) {
		t.Error("half a renewal displaced the old certificate")
	}
	if install(renewed, "key"); !showsCertificateOf(e) || !showsCertificateOf(renewed) || showsCertificateOf(old) {
		t.Error("the renewed certificate is not served")
	}
}
