package store

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"
)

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

// checkBucketConfig does not check max_age, because opening a bucket removes it.
func checkBucketConfig(c jetstream.StreamConfig, prefix string) error {
	return checkConfig(c, "a bucket", []string{prefix + ">"}, map[string]bool{
		"deny_delete is on, so nothing can be erased": c.DenyDelete,
	})
}

func checkBlobConfig(c jetstream.StreamConfig) error {
	return checkConfig(c, "files", []string{chunkPrefix + ">", metaPrefix + ">"}, map[string]bool{
		"max_age is set": c.MaxAge > 0,
		"deny_delete is on, so nothing can be erased": c.DenyDelete,
		"allow_rollup_hdrs is off":                    !c.AllowRollup,
	})
}

// checkConfig names a stream's own faults, and the settings with which any stream loses or alters messages.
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
