package jsondoc

import (
	"encoding/json"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// jsonReader builds the tree of a text that json.Valid has accepted, so it
// never meets a syntax error.
type jsonReader struct {
	reader
	text                 string
	offset, line, column int
}

func readJSON(valid []byte) (*Value, []Problem) {
	r := jsonReader{text: string(valid), line: 1, column: 1}
	return r.result(r.value())
}

// next moves to the next token that is not a separator, and returns its first byte.
func (r *jsonReader) next() byte {
	for ; ; r.offset++ {
		switch c := r.text[r.offset]; c {
		case '\n':
			r.line, r.column = r.line+1, 1
		case ' ', '\t', '\r', ',', ':':
			r.column++
		default:
			return c
		}
	}
}

func (r *jsonReader) take(size int) string {
	token := r.text[r.offset : r.offset+size]
	r.offset += size
	r.column += utf8.RuneCountInString(token)
	return token
}

func (r *jsonReader) value() *Value {
	first := r.next()
	v := &Value{Line: r.line, Column: r.column}
	switch first {
	case '{':
		r.object(v)
	case '[':
		r.array(v)
	case '"':
		v.Kind, v.Text = String, r.quoted()
	case 't', 'f':
		v.Kind, v.Bool = Bool, first == 't'
		r.take(len(strconv.FormatBool(v.Bool)))
	case 'n':
		r.take(len("null"))
	default:
		rest := r.text[r.offset:]
		r.setNumber(v, r.take(len(rest)-len(strings.TrimLeft(rest, "+-.0123456789eE"))))
	}
	return v
}

// more reports whether the open list or object has another entry, and closes it if not.
func (r *jsonReader) more(v *Value, closer byte) bool {
	if !r.fits(v.Line, v.Column, 1) {
		return false
	}
	if r.next() != closer {
		return true
	}
	r.take(1)
	return false
}

func (r *jsonReader) array(v *Value) {
	v.Kind = Array
	for r.take(1); r.more(v, ']'); r.leave() {
		r.enter("", len(v.Items))
		v.Items = append(v.Items, r.value())
	}
}

func (r *jsonReader) object(v *Value) {
	v.Kind = Object
	for r.take(1); r.more(v, '}'); r.leave() {
		m := Member{Line: r.line, Column: r.column}
		m.Key = r.quoted()
		r.enter(m.Key, -1)
		m.Value = r.value()
		v.Members = append(v.Members, m)
	}
	r.checkKeys(v.Members)
}

func (r *jsonReader) quoted() string {
	line, column := r.line, r.column
	rest, end, escaped := r.text[r.offset:], 1, false
	for ; rest[end] != '"'; end++ {
		if rest[end] == '\\' {
			escaped = true
			end++
		}
	}
	token := r.take(end + 1)
	if !escaped {
		return token[1:end]
	}
	var text string
	if err := json.Unmarshal([]byte(token), &text); err != nil || hasLoneSurrogate(token) {
		r.fail(line, column, "encoding", `the string has half of a \u surrogate pair; write the whole character`)
	}
	return text
}

// hasLoneSurrogate finds the escapes that encoding/json silently replaces.
func hasLoneSurrogate(token string) bool {
	const width = len(`\u0000`)
	unit := func(at int) rune {
		if !strings.HasPrefix(token[at:], `\u`) {
			return 0
		}
		code, _ := strconv.ParseUint(token[at+2:at+width], 16, 16) // json.Valid saw four hex digits
		return rune(code)
	}
	for i := 0; i < len(token); i++ {
		if token[i] != '\\' {
			continue
		}
		if first := unit(i); utf16.IsSurrogate(first) {
			if i += width; utf16.DecodeRune(first, unit(i)) == utf8.RuneError {
				return true
			}
		}
		i++
	}
	return false
}
