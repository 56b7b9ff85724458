package form

import (
	"strings"
	"time"
)

// A calendar is a format of strings for which browsers have an input of their own.
type calendar struct {
	inputType, limit string
	// layout is that of the input's value. The browser leaves out seconds that are zero.
	layout string
}

// The formats need a time zone, which the inputs lack, so they ask for UTC.
var calendars = map[string]calendar{
	"date":      {"date", "a date", time.DateOnly},
	"time":      {"time", "a time in UTC", time.TimeOnly},
	"date-time": {"datetime-local", "a date and time in UTC", "2006-01-02T15:04:05"},
}

// read returns an input's value in the schema's format, or false if no such input gives that value.
func (c calendar) read(typed string) (string, bool) {
	for _, text := range []string{typed, typed + ":00"} {
		if at, err := time.Parse(c.layout, text); err == nil && c.layout != "" && at.Format(c.layout) == text {
			if c.layout != time.DateOnly {
				text += "Z"
			}
			return text, true
		}
	}
	return "", false
}

// show is the reverse of read. It returns other text unchanged.
func (c calendar) show(text string) string {
	if read, _ := c.read(strings.TrimSuffix(text, "Z")); read == text {
		return strings.TrimSuffix(text, "Z")
	}
	return text
}

// InputType returns the type of a one-line control. A value that a date's input would drop is shown as text.
func (f *Field) InputType() string {
	c := calendars[f.format]
	if _, fits := c.read(f.Value); fits || (f.Value == "" && c.inputType != "") {
		return c.inputType
	}
	return "text"
}
