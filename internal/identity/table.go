package identity

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"

	"github.com/assize/assize/internal/store"
)

// table is a bucket of JSON values of one type.
type table[T any] struct {
	*store.Bucket
}

func (t table[T]) get(ctx context.Context, key string) (value T, revision uint64, err error) {
	data, revision, err := t.Get(ctx, key)
	if err == nil {
		err = json.Unmarshal(data, &value)
	}
	return value, revision, err
}

// find is get, with the zero value and revision for a key that has none.
func (t table[T]) find(ctx context.Context, key string) (value T, revision uint64, err error) {
	if value, revision, err = t.get(ctx, key); errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return value, revision, err
}

// scan visits every value. One that is written meanwhile may be visited twice.
func (t table[T]) scan(ctx context.Context, visit func(key string, value T)) error {
	_, err := t.scanAfter(ctx, 0, visit)
	return err
}

// scanAfter visits the values written after a revision, and returns the revision that it reached.
func (t table[T]) scanAfter(ctx context.Context, revision uint64, visit func(key string, value T)) (uint64, error) {
	return t.ScanAfter(ctx, revision, func(key string, data []byte) error {
		var value T
		err := json.Unmarshal(data, &value)
		if err == nil {
			visit(key, value)
		}
		return err
	})
}

// change edits a key's value, which starts as the zero value, and stores the result if it differs.
// If someone else writes the key first, edit is called again.
func (t table[T]) change(ctx context.Context, key string, edit func(*T) error) error {
	for {
		before, revision, err := t.find(ctx, key)
		if err != nil {
			return err
		}
		after := before
		if err := edit(&after); err != nil || reflect.DeepEqual(after, before) {
			return err
		}
		if err := t.put(ctx, key, after, revision); !errors.Is(err, store.ErrConflict) {
			return err
		}
	}
}

// put stores a value over the given revision, or as a new key if that is 0.
func (t table[T]) put(ctx context.Context, key string, value T, revision uint64) error {
	data, err := json.Marshal(value)
	switch {
	case err != nil:
		return err
	case revision == 0:
		return t.Create(ctx, key, data)
	default:
		return t.Update(ctx, key, data, revision)
	}
}

// set stores a value, whatever the key holds.
func (t table[T]) set(ctx context.Context, key string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return t.Put(ctx, key, data)
}
