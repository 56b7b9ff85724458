package server

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/assize/assize/internal/gate"
	"github.com/assize/assize/internal/metrics"
	"github.com/assize/assize/internal/store"
)

// MetricsTokenFile in the data directory holds the bearer token of /metrics.
const MetricsTokenFile = "metrics.token"

const healthTimeout = 3 * time.Second

// health is 200 while the server is ready, and otherwise says why it is not.
func (s *Server) health(w http.ResponseWriter, r *http.Request) {
	if err := s.checkReady(r.Context()); err != nil {
		http.Error(w, "not ready: "+err.Error(), http.StatusServiceUnavailable)
		return
	}
	_, _ = fmt.Fprintln(w, "ok")
}

// checkReady returns the first failure among the checks of health. It is shown without a token, so
// it must hold no path, id or secret.
func (s *Server) checkReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	for _, check := range []func() error{s.checkServing, s.store.Health, s.view.Health, func() error { return s.checkCaughtUp(ctx) }} {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) checkServing() error {
	if s.stopping.Load() {
		return errors.New("the server is stopping")
	}
	return nil
}

func (s *Server) checkCaughtUp(ctx context.Context) error {
	if s.view.SyncBoard(ctx) != nil {
		return errors.New("the log does not answer, or the view is behind it")
	}
	return nil
}

// metricsHandler serves /metrics behind a token, because on a quiet engine a reviewer could tell
// from the open seats that a panel had split. The token is kept in a file and not in the log, so
// it works while the log is down.
func (s *Server) metricsHandler() (http.Handler, error) {
	path := s.dataFile(MetricsTokenFile)
	saved, err := os.ReadFile(path)
	token := strings.TrimSpace(string(saved))
	if token == "" && (err == nil || errors.Is(err, os.ErrNotExist)) {
		token = rand.Text()
		err = store.WriteFile(path, []byte(token+"\n"))
	}
	scrape := metrics.Handler(s.gauges)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+token)) != 1 {
			w.Header().Set("WWW-Authenticate", `Bearer realm="assize metrics"`)
			http.Error(w, "unauthenticated: send Authorization: Bearer TOKEN, with the token in the data directory's "+MetricsTokenFile, http.StatusUnauthorized)
			return
		}
		scrape.ServeHTTP(w, r)
	}), err
}

func (s *Server) gauges(ctx context.Context) (gauges []metrics.Gauge) {
	add := func(name, help string, value int64, labels map[string]string) {
		gauges = append(gauges, metrics.Gauge{Name: "assize_" + name, Help: help, Value: float64(value), Labels: labels})
	}
	var up int64
	if head, err := s.use.Queries.Repository.Log.Head(ctx); err == nil {
		up = 1
		add("view_lag_commits", "Commits of the log that the view has yet to save.", int64(head-min(head, s.view.Position())), nil)
	}
	add("log_up", "1 while the log answers.", up, nil)

	if commits, hasPolicy := s.use.Queries.Checkpoints.Unwitnessed(); hasPolicy {
		add("unwitnessed_commits", "Commits that are in no checkpoint cosigned as the witness policy requires.", commits, nil)
	}

	open := s.view.Board.Census(s.options.Now())
	add("open_nodes", "Nodes that wait for reviewers.", open.Nodes, nil)
	add("nodes_near_deadline", "Open nodes whose deadline is within 24 hours.", open.Urgent, nil)
	for state, seats := range map[string]int64{"free": open.Free, "held": open.Held} {
		add("open_seats", "Seats of open nodes that have no answer yet.", seats, map[string]string{"state": state})
	}

	if s.options.MailServer != nil {
		surveyed, backlog := s.use.Mail.Backlog()
		add("mail_survey_time_seconds", "When this engine last looked through every mailbox for mail to send.", surveyed, nil)
		for kind, queued := range backlog {
			add("mails_queued", "Mails that this engine has yet to send.", int64(queued), map[string]string{"kind": kind})
		}
	}

	add("connections", "Open connections.", int64(s.gate.Connections()), nil)
	for class := range gate.Classes {
		requests, bytes := s.gate.Held(class)
		labels := map[string]string{"class": class.String()}
		add("requests_open", "Requests under way.", int64(requests), labels)
		add("request_bytes_held", "Bytes of the bodies of requests under way.", bytes, labels)
	}
	return gauges
}
