// Package httpcall makes a stage's HTTP request.
package httpcall

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/sluiceflow/sluice/flow"
	"github.com/sluiceflow/sluice/internal/text"
)

// MaxBody is the size of the largest response body that is kept.
const MaxBody = 256 << 10

const (
	maxRedirects = 10
	quotedBody   = 500
)

// Request is one call.
type Request struct {
	Method, URL string
	Header      http.Header
	Body        []byte
	// Filter, if set, changes the body before an error quotes its start.
	Filter func(string) string
}

// Response is what a call leaves in the data.
type Response struct {
	Status int `json:"status"`
	// Body is the parsed value of a JSON body, and otherwise its text.
	Body json.RawMessage `json:"body,omitempty"`
	// Omitted says why there is no Body. Part of a body is never passed off as the whole.
	Omitted string `json:"omitted,omitempty"`
}

// HTTPError is the error for a status outside 200 to 299.
type HTTPError struct {
	Status int

	message string
}

func (e *HTTPError) Error() string { return e.message }

// client is shared, so that stages reuse connections.
var client = sync.OnceValue(func() *http.Client {
	return &http.Client{Transport: newTransport(), CheckRedirect: checkRedirect}
})

// checkRedirect stops at a redirect that would take the headers to another
// server, or turn a POST into a GET that succeeds having done nothing.
func checkRedirect(next *http.Request, earlier []*http.Request) error {
	first := earlier[0]
	if len(earlier) > maxRedirects || next.Method != first.Method || next.URL.Scheme != first.URL.Scheme || next.URL.Host != first.URL.Host {
		return http.ErrUseLastResponse
	}
	return nil
}

// Do sends the request with ctx's key as its Idempotency-Key. With an [*HTTPError] it returns the response too.
func (r Request) Do(ctx *flow.Context) (*Response, error) {
	if err := CheckURL(r.URL); err != nil {
		return nil, fmt.Errorf("send request: %w", err)
	}
	request, err := http.NewRequestWithContext(ctx, r.Method, escapeLiterals(r.URL), bytes.NewReader(r.Body))
	if err != nil {
		return nil, fmt.Errorf("send request: %w", withoutURL(err))
	}
	request.Header.Set("User-Agent", "sluice")
	request.Header.Set("Idempotency-Key", ctx.Key)
	for name, values := range r.Header {
		request.Header[name] = values
	}
	request.Host = request.Header.Get("Host")

	// The query and the user's password stay out of logs and errors.
	call := request.Method + " " + (&url.URL{Scheme: request.URL.Scheme, Host: request.URL.Host, Path: request.URL.Path}).String()
	reply, err := client().Do(request)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", call, plain(ctx, err))
	}
	defer func() { _ = reply.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(reply.Body, MaxBody+1))
	succeeded := reply.StatusCode/100 == 2
	if err != nil {
		if err = fmt.Errorf("%s: read response: %w", call, plain(ctx, err)); succeeded {
			err = flow.AfterWork(err)
		}
		return nil, err
	}
	outcome := strings.TrimSpace(fmt.Sprintf("%s: %d %s", call, reply.StatusCode, http.StatusText(reply.StatusCode)))
	_, _ = fmt.Fprintln(ctx.Log, outcome)
	response := newResponse(reply, body)
	if !succeeded {
		return response, &HTTPError{Status: reply.StatusCode, message: outcome + r.explain(reply, body)}
	}
	return response, nil
}

func (r Request) explain(reply *http.Response, body []byte) string {
	if target, err := reply.Location(); err == nil && reply.StatusCode/100 == 3 {
		return fmt.Sprintf(": the redirect to %s://%s%s is not followed; use that URL", target.Scheme, target.Host, target.EscapedPath())
	}
	start := string(body)
	if r.Filter != nil {
		start = r.Filter(start)
	}
	if start = strings.Join(strings.Fields(start), " "); start == "" {
		return ""
	}
	return ": " + text.Cut(start, quotedBody)
}

func newResponse(reply *http.Response, body []byte) *Response {
	response := &Response{Status: reply.StatusCode}
	trimmed := bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\uFEFF")))
	claimsJSON := strings.Contains(strings.ToLower(reply.Header.Get("Content-Type")), "json") || bytes.IndexAny(trimmed, "{[") == 0
	switch {
	case len(body) > MaxBody:
		response.Omitted = fmt.Sprintf("the body is larger than %d bytes", MaxBody)
	case !utf8.Valid(body):
		response.Omitted = "the body is not UTF-8 text"
	case claimsJSON && json.Valid(trimmed):
		response.Body = trimmed
	default:
		response.Body, _ = json.Marshal(string(body)) // text always encodes
	}
	return response
}

// plain keeps an error's text only, since its fields would carry the URL into the run's history.
func plain(ctx *flow.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return withoutURL(err)
}

func withoutURL(err error) error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return errors.New(err.Error())
}
