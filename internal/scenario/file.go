// Package scenario runs scenario files: a protocol, some people and a list of
// steps, on the real aggregate with a virtual clock.
package scenario

import (
	"fmt"

	"github.com/assize/assize/internal/protocol/jsondoc"
	"github.com/assize/assize/internal/quote"
)

// MaxBytes bounds a scenario file.
const MaxBytes = 1 << 20

// IsScenario is false for a file that is plainly a protocol.
func IsScenario(source []byte) bool {
	root, _ := jsondoc.Parse(source)
	return root.Get("nodes") == nil && root.Get("document") == nil
}

// failures gathers what went wrong, each with its place in the file.
type failures []string

func (f *failures) add(at *jsondoc.Value, format string, args ...any) {
	*f = append(*f, fmt.Sprintf("line %d: ", at.Line)+quote.Sprintf(format, args...))
}

// object checks that a value is an object with no keys but those known.
func (f *failures) object(value *jsondoc.Value, what string, known ...string) bool {
	if !f.is(value, jsondoc.Object, what) {
		return false
	}
	unknown := value.UnknownMembers(known...)
	for _, member := range unknown {
		*f = append(*f, fmt.Sprintf("line %d: %s has no key %s%s", member.Line, what, jsondoc.Quote(member.Key), jsondoc.Hint(member.Key, known)))
	}
	return len(unknown) == 0
}

// is reports whether a value is present and of the given kind. It records a failure for the wrong
// kind, but not for an absent value.
func (f *failures) is(value *jsondoc.Value, kind jsondoc.Kind, what string) bool {
	if value != nil && value.Kind != kind {
		f.add(value, "%s must be %s, not %s", what, kind, value.Kind)
	}
	return value.Is(kind)
}

// text returns an object's member as a string, or "" if it is absent.
func (f *failures) text(object *jsondoc.Value, key string) string {
	if value := object.Get(key); f.is(value, jsondoc.String, key) {
		return value.Text
	}
	return ""
}

// flag returns an object's member as a boolean, or false if it is absent.
func (f *failures) flag(object *jsondoc.Value, key string) bool {
	value := object.Get(key)
	return f.is(value, jsondoc.Bool, key) && value.Bool
}

// items returns a list's items, or none if it is absent.
func (f *failures) items(list *jsondoc.Value, what string) []*jsondoc.Value {
	if f.is(list, jsondoc.Array, what) {
		return list.Items
	}
	return nil
}

// texts returns an object's member as a list of strings, or none if it is absent.
func (f *failures) texts(object *jsondoc.Value, key string) (list []string) {
	for _, item := range f.items(object.Get(key), key) {
		if f.is(item, jsondoc.String, "an item of "+key) {
			list = append(list, item.Text)
		}
	}
	return list
}

// members returns an object's members, or none if it is absent.
func (f *failures) members(object *jsondoc.Value, what string) []jsondoc.Member {
	if f.is(object, jsondoc.Object, what) {
		return object.Members
	}
	return nil
}

// jsonOf returns a member as JSON text, or "" if it is absent.
func jsonOf(object *jsondoc.Value, key string) string {
	if value := object.Get(key); value != nil {
		return string(value.JSON())
	}
	return ""
}
