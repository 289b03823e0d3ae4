package httpcall

import (
	"encoding/json"
	"html"
	"net/url"
	"strings"
)

// BodyEscaper returns a function that escapes a value for a body of the given
// content type: JSON, a form or XML. In any other, the value is left as it is.
func BodyEscaper(contentType string) func(before, value string) (string, error) {
	contentType = strings.ToLower(contentType)
	return func(before, value string) (string, error) {
		switch {
		case strings.Contains(contentType, "json"):
			return escapeJSON(before, value)
		case strings.Contains(contentType, "x-www-form-urlencoded"):
			return url.QueryEscape(value), nil
		case strings.Contains(contentType, "xml"), strings.Contains(contentType, "html"):
			return html.EscapeString(value), nil
		}
		return value, nil
	}
}

// escapeJSON keeps the value inside the quotes that it stands in. Outside quotes it is exactly one JSON value.
func escapeJSON(before, value string) (string, error) {
	quotes := strings.Count(strings.NewReplacer(`\\`, "", `\"`, "").Replace(before), `"`)
	if quotes%2 == 0 && json.Valid([]byte(value)) {
		return value, nil
	}
	quoted, err := json.Marshal(value)
	if quotes%2 == 1 {
		quoted = quoted[1 : len(quoted)-1]
	}
	return string(quoted), err
}
