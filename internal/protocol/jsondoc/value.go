// Package jsondoc is the one reader of users' YAML and JSON. It yields a tree
// that remembers positions and key order, and that always has an RFC 8785 form
// with exactly the meaning that its author wrote.
package jsondoc

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
)

// Kind is the JSON type of a Value.
type Kind uint8

// The six JSON types.
const (
	Null Kind = iota
	Bool
	Number
	String
	Array
	Object
)

// String names the kind as a message would: "a list".
func (k Kind) String() string {
	return [...]string{"null", "true or false", "a number", "a string", "a list", "an object"}[k]
}

// Value is one JSON value. Treat it as read-only: YAML aliases share subtrees.
// Its methods accept a nil receiver, which stands for an absent value.
type Value struct {
	Kind         Kind
	Line, Column int    // from 1, in characters
	Text         string // a string's value, or a short number literal that is valid JSON
	Bool         bool
	Items        []*Value
	Members      []Member // in authored order, with distinct keys
}

// Member is one key of an object. Its position is that of the key.
type Member struct {
	Key          string
	Line, Column int
	Value        *Value
}

// Is reports whether v is present and of the given kind.
func (v *Value) Is(kind Kind) bool { return v != nil && v.Kind == kind }

// Get returns the member named key, or nil.
func (v *Value) Get(key string) *Value {
	if v == nil {
		return nil
	}
	for i := range v.Members {
		if v.Members[i].Key == key {
			return v.Members[i].Value
		}
	}
	return nil
}

// Find returns the value at a JSON Pointer or, where there is none, its nearest
// existing ancestor.
func (v *Value) Find(pointer string) *Value {
	found, _, _ := v.descend(pointer)
	return found
}

// Position returns the line and column of a JSON Pointer: the key of an
// object's member, the start of a list's item, or the nearest existing ancestor's.
func (v *Value) Position(pointer string) (line, column int) {
	_, line, column = v.descend(pointer)
	return line, column
}

func (v *Value) descend(pointer string) (found *Value, line, column int) {
	if v == nil {
		return nil, 0, 0
	}
	line, column = v.Line, v.Column
	for _, token := range strings.Split(pointer, "/")[1:] {
		key := unescaper.Replace(token)
		if i := slices.IndexFunc(v.Members, func(m Member) bool { return m.Key == key }); i >= 0 {
			m := v.Members[i]
			v, line, column = m.Value, m.Line, m.Column
		} else if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(v.Items) {
			v = v.Items[i]
			line, column = v.Line, v.Column
		} else {
			break
		}
	}
	return v, line, column
}

var (
	escaper   = strings.NewReplacer("~", "~0", "/", "~1")
	unescaper = strings.NewReplacer("~1", "/", "~0", "~")
)

// Child extends a JSON Pointer by one key.
func Child(pointer, key string) string { return pointer + "/" + escaper.Replace(key) }

// JSON returns compact JSON with keys and numbers as authored.
func (v *Value) JSON() []byte { return v.appendJSON(nil, false) }

// Canonical returns the RFC 8785 form. Two values are equal when theirs are.
func (v *Value) Canonical() []byte { return v.appendJSON(nil, true) }

func (v *Value) appendJSON(out []byte, canonical bool) []byte {
	if v == nil {
		return append(out, "null"...)
	}
	switch v.Kind {
	case Bool:
		return strconv.AppendBool(out, v.Bool)
	case Number:
		if canonical {
			text, _ := canonicalNumber(v.Text)
			return append(out, text...)
		}
		return append(out, v.Text...)
	case String:
		return appendString(out, v.Text)
	case Array:
		out = append(out, '[')
		for i, item := range v.Items {
			if i > 0 {
				out = append(out, ',')
			}
			out = item.appendJSON(out, canonical)
		}
		return append(out, ']')
	case Object:
		members := v.Members
		if canonical && len(members) > 1 {
			members = slices.Clone(members)
			slices.SortFunc(members, func(a, b Member) int { return compareUTF16(a.Key, b.Key) })
		}
		out = append(out, '{')
		for i, m := range members {
			if i > 0 {
				out = append(out, ',')
			}
			out = append(appendString(out, m.Key), ':')
			out = m.Value.appendJSON(out, canonical)
		}
		return append(out, '}')
	default:
		return append(out, "null"...)
	}
}

// compareUTF16 orders keys by UTF-16 code units, as RFC 8785 asks. That differs
// from byte order only where the first difference is outside ASCII.
func compareUTF16(a, b string) int {
	for i := range min(len(a), len(b)) {
		if a[i] == b[i] {
			continue
		}
		if a[i] < 0x80 || b[i] < 0x80 {
			return cmp.Compare(a[i], b[i])
		}
		return slices.Compare(utf16.Encode([]rune(a)), utf16.Encode([]rune(b)))
	}
	return cmp.Compare(len(a), len(b))
}

func appendString(out []byte, text string) []byte {
	const hex = "0123456789abcdef"
	out = append(out, '"')
	for i := range len(text) {
		c := text[i]
		if c >= ' ' && c != '"' && c != '\\' {
			out = append(out, c)
		} else if short := strings.IndexByte("\"\\\b\f\n\r\t", c); short >= 0 {
			out = append(out, '\\', `"\bfnrt`[short])
		} else {
			out = append(out, '\\', 'u', '0', '0', hex[c>>4], hex[c&0xf])
		}
	}
	return append(out, '"')
}
