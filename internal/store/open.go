package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

// openStream returns the stream that config names, and creates it if it is
// missing. A caller that must not create it passes the error to return instead
// as ifMissing. The caller checks the configuration of the stream that it gets.
func openStream(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig, ifMissing error) (jetstream.Stream, error) {
	const attempts = 3 // a cluster that is electing a leader leaves requests unanswered
	for attempt := 1; ; attempt++ {
		found, err := js.Stream(ctx, config.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			if ifMissing != nil {
				return nil, ifMissing
			}
			found, err = createStream(ctx, js, config)
		}
		if !errors.Is(err, context.DeadlineExceeded) || ctx.Err() != nil || attempt == attempts || js.Conn().ConnectedClusterName() == "" {
			return found, err
		}
	}
}

// missingStreamError returns openStream's ifMissing for a caller that creates
// its stream unless it is read-only.
func missingStreamError(readOnly bool) error {
	if readOnly {
		return ErrNotCreated
	}
	return nil
}

// createStream creates a stream with three replicas on a cluster, or with one on
// a single server. If another engine has just created it, that stream is returned.
// A cluster never gets only one replica, because a server may just be down.
func createStream(ctx context.Context, js jetstream.JetStream, config jetstream.StreamConfig) (jetstream.Stream, error) {
	config.Replicas = 3
	created, err := js.CreateStream(ctx, config)
	if hasCode(err, codeNotClustered) {
		config.Replicas = 1
		created, err = js.CreateStream(ctx, config)
	}
	if hasCode(err, codeNoPeers) {
		return nil, fmt.Errorf("a NATS cluster needs three servers running, each with free storage, to create %s: %w", config.Name, err)
	}
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) || errors.Is(err, jetstream.ErrStreamNotFound) {
		return awaitStream(ctx, js, config.Name)
	}
	return created, err
}

// awaitStream waits until a stream that another engine is creating has a leader. A
// cluster reserves the name first, then creates the replicas, and only then elects a
// leader.
func awaitStream(ctx context.Context, js jetstream.JetStream, name string) (jetstream.Stream, error) {
	return retryRead(ctx, func(ctx context.Context) (jetstream.Stream, error) {
		found, err := js.Stream(ctx, name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			return nil, fmt.Errorf("%s is being made: %w", name, errNoLeader)
		} else if err != nil {
			return nil, err
		}
		return found, checkLeader(found.CachedInfo())
	})
}

// checkLogConfig refuses every setting that could lose, alter or add to history,
// or that the log's own reads and writes cannot work with.
func checkLogConfig(c jetstream.StreamConfig) error {
	return checkConfig(c, "the log", []string{logPrefix + ">"}, map[string]bool{
		"max_age is set":             c.MaxAge > 0,
		"allow_rollup_hdrs is on":    c.AllowRollup,
		"deny_delete is off":         !c.DenyDelete,
		"deny_purge is off":          !c.DenyPurge,
		"allow_direct is off":        !c.AllowDirect,
		"metadata lacks " + logIDKey: c.Metadata[logIDKey] == "",
	})
}

// checkBucketConfig does not check the settings that opening a bucket corrects.
func checkBucketConfig(c jetstream.StreamConfig, prefix string) error {
	c.MaxMsgsPerSubject = 0
	return checkConfig(c, "a bucket", []string{prefix + ">"}, map[string]bool{
		"deny_purge is on, so nothing can be erased": c.DenyPurge,
		"discard_new_per_subject is on":              c.DiscardNewPerSubject,
	})
}

func checkChunkConfig(c jetstream.StreamConfig) error {
	return checkConfig(c, "files", []string{chunkPrefix + ">"}, map[string]bool{
		"max_age is set": c.MaxAge > 0,
		"deny_purge is on, so nothing can be erased": c.DenyPurge,
		"allow_direct is off":                        !c.AllowDirect,
	})
}

// checkConfig returns an error that lists a stream's unsafe settings. The caller
// passes in faults those that are specific to its kind of stream, and checkConfig adds
// those with which any stream could lose or alter messages.
func checkConfig(c jetstream.StreamConfig, contents string, subjects []string, faults map[string]bool) error {
	maps.Copy(faults, map[string]bool{
		"max_msgs is set":             c.MaxMsgs > 0,
		"max_bytes is set":            c.MaxBytes > 0,
		"max_msgs_per_subject is set": c.MaxMsgsPerSubject > 0,
		"max_msg_size is under 1 MiB": c.MaxMsgSize > 0 && c.MaxMsgSize < maxMessageBytes,
		"retention is not limits":     c.Retention != jetstream.LimitsPolicy,
		"storage is not file":         c.Storage != jetstream.FileStorage,
		"persist_mode is async":       c.PersistMode == jetstream.AsyncPersistMode,
		"allow_msg_ttl is on":         c.AllowMsgTTL,
		"allow_msg_schedules is on":   c.AllowMsgSchedules,
		"allow_msg_counter is on":     c.AllowMsgCounter,
		"no_ack is on":                c.NoAck,
		"subject_transform is set":    c.SubjectTransform != nil,
		"sources or mirror is set":    len(c.Sources) > 0 || c.Mirror != nil,

		"subjects is not " + strings.Join(subjects, " and "): !slices.Equal(c.Subjects, subjects),
	})
	maps.DeleteFunc(faults, func(_ string, present bool) bool { return !present })
	if len(faults) == 0 {
		return nil
	}
	return fmt.Errorf("the stream %s is not safe to keep %s in: %s; correct its configuration",
		c.Name, contents, strings.Join(slices.Sorted(maps.Keys(faults)), ", "))
}
