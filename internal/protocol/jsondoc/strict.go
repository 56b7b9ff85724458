package jsondoc

import (
	"slices"
	"strings"
)

// UnknownMembers returns the members whose keys are not among the known ones, in authored order.
func (v *Value) UnknownMembers(known ...string) []Member {
	if v == nil {
		return nil
	}
	var unknown []Member
	for _, member := range v.Members {
		if !slices.Contains(known, member.Key) {
			unknown = append(unknown, member)
		}
	}
	return unknown
}

// A StrictReader reads objects that have a fixed set of keys, each of a fixed
// kind. It reports a problem and carries on, so that one pass finds them all.
type StrictReader struct {
	// Report is called for each problem. The path is a JSON Pointer.
	Report func(code, path, format string, args ...any)
}

// Object returns whether the value at path is an object. It reports any other
// kind of value, and every key that is not known.
func (r StrictReader) Object(path string, value *Value, known ...string) bool {
	if !value.Is(Object) {
		r.Report("invalid", path, "must be an object with the keys %s", strings.Join(known, ", "))
		return false
	}
	for _, member := range value.UnknownMembers(known...) {
		r.Report("unknown_key", Child(path, member.Key), "is not a key here%s", Hint(member.Key, known))
	}
	return true
}

// Member returns an optional member of the object at path. It returns an empty
// value if the member is absent, null or of another kind, and reports the last case.
func (r StrictReader) Member(path string, object *Value, key string, kind Kind) *Value {
	value := object.Get(key)
	if value.Is(kind) {
		return value
	}
	if value != nil && value.Kind != Null {
		r.Report("invalid", Child(path, key), "must be %s, not %s", kind, value.Kind)
	}
	return new(Value)
}

// Text returns an optional string member of the object at path, or "" if there is none.
func (r StrictReader) Text(path string, object *Value, key string) string {
	return r.Member(path, object, key, String).Text
}
