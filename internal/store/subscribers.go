package store

import (
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
)

// FeedURLFile in the data directory holds the URL with which subscribers
// connect to the embedded server. Their password lasts as long as the file.
const FeedURLFile = "feed.url"

// maxSubscribers bounds the embedded server's connections.
const maxSubscribers = 1024

// A subscriber may look at the feed and keep consumers of it, and no more.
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
		return rand.Text(), nil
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
