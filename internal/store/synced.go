package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

// surveyWait is how long a server may take to report its settings.
const surveyWait = 3 * time.Second

// serverSettings is the part of a server's JetStream report that says whether it syncs.
type serverSettings struct {
	ID       string `json:"server_id"`
	Disabled bool   `json:"disabled"`
	Config   struct {
		SyncAlways bool `json:"sync_always"`
	} `json:"config"`
	Cluster struct {
		Size int `json:"cluster_size"`
	} `json:"meta_cluster"`

	name string
}

// checkSynced refuses external servers that acknowledge a write before it is on disk.
// That setting can be read only through the system account or the monitoring port.
func (s *Store) checkSynced(ctx context.Context, access Access) error {
	if access.SystemURL == "" {
		s.logger.Warn("cannot tell whether NATS syncs before it acknowledges; unless every server has sync_interval: always, " +
			"a power cut can lose acknowledged answers. Pass --nats-system to have it checked")
		return nil
	}
	survey := s.askSystemAccount
	if strings.HasPrefix(access.SystemURL, "http") {
		survey = askMonitors
	}
	servers, err := survey(ctx, access)
	if err != nil {
		return fmt.Errorf("read the NATS servers' settings with --nats-system: %w", err)
	}
	var unsynced []string
	for _, server := range servers {
		if !server.Disabled && !server.Config.SyncAlways {
			unsynced = append(unsynced, server.name)
		}
	}
	if slices.Sort(unsynced); len(unsynced) > 0 {
		return fmt.Errorf("NATS acknowledges writes before they are on disk, on %s; set sync_interval: always in the jetstream block of each server, and restart it", strings.Join(unsynced, ", "))
	}
	if !slices.ContainsFunc(servers, func(server serverSettings) bool { return server.ID == s.conn.ConnectedServerId() }) {
		return fmt.Errorf("--nats-system does not reach %s, the server that --nats reaches; give both the same servers", s.conn.ConnectedServerName())
	}
	if silent := unanswered(servers); silent > 0 {
		s.logger.Warn("some NATS servers did not say whether they sync before they acknowledge", "answered", len(servers), "silent", silent)
	}
	return nil
}

// unanswered returns how many more servers the cluster has than reported.
func unanswered(servers []serverSettings) int {
	size, reported := 1, 0
	for _, server := range servers {
		if size = max(size, server.Cluster.Size); !server.Disabled {
			reported++
		}
	}
	return size - reported
}

func (s *Store) askSystemAccount(ctx context.Context, access Access) ([]serverSettings, error) {
	conn, _, err := s.dial(access.SystemURL, access.login(access.SystemCreds))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	replies, err := conn.SubscribeSync(conn.NewInbox())
	if err == nil {
		err = conn.PublishRequest("$SYS.REQ.SERVER.PING.JSZ", replies.Subject, nil)
	}
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, surveyWait)
	defer cancel()
	var servers []serverSettings
	for unanswered(servers) > 0 {
		msg, err := replies.NextMsgWithContext(ctx)
		if err != nil {
			break
		}
		var report struct {
			Server struct{ Name string }
			Data   *serverSettings
		}
		if json.Unmarshal(msg.Data, &report) == nil && report.Data != nil {
			report.Data.name = report.Server.Name
			servers = append(servers, *report.Data)
		}
	}
	if len(servers) == 0 {
		return nil, errors.New("no server answered; its user must be in the system account, and may publish to $SYS.REQ.SERVER.PING.JSZ")
	}
	return servers, nil
}

// askMonitors reads each server's settings from its monitoring port. It skips a server
// that is down, and fails only if none answers.
func askMonitors(ctx context.Context, access Access) (servers []serverSettings, failures error) {
	for address := range strings.SplitSeq(access.SystemURL, ",") {
		monitor, err := url.Parse(strings.TrimSpace(address))
		if err != nil {
			return nil, errors.New("a monitoring URL is like http://HOST:8222")
		}
		server, err := askMonitor(ctx, monitor)
		if failures = errors.Join(failures, err); err == nil {
			servers = append(servers, server)
		}
	}
	if len(servers) == 0 {
		return nil, failures
	}
	return servers, nil
}

func askMonitor(ctx context.Context, monitor *url.URL) (serverSettings, error) {
	ctx, cancel := context.WithTimeout(ctx, surveyWait)
	defer cancel()
	server := serverSettings{name: monitor.Host}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, monitor.JoinPath("jsz").String(), nil)
	if err != nil {
		return server, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return server, err
	}
	defer response.Body.Close()
	if json.NewDecoder(io.LimitReader(response.Body, maxMessageBytes)).Decode(&server) != nil || server.ID == "" {
		return server, fmt.Errorf("%s is not the monitoring port of a NATS server", monitor.Host)
	}
	return server, nil
}
