package httpcall_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluiceflow/sluice/activities/httpcall"
	"github.com/sluiceflow/sluice/flow"
)

func TestResponses(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect took the headers to another server") }))
	defer other.Close()
	bodies := map[string]string{"/json": `{"id": 9007199254740993}`, "/text": "0301", "/binary": "\xff", "/large": strings.Repeat("x", httpcall.MaxBody+1)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/declined":
			http.Error(w, "card\ndeclined", http.StatusPaymentRequired)
		case "/moved":
			http.Redirect(w, r, "/text", http.StatusFound)
		case "/away":
			http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
		case "/hang":
			cancel()
			<-r.Context().Done()
		default:
			_, _ = io.WriteString(w, bodies[r.URL.Path])
		}
	}))
	defer server.Close()
	call := func(method, path string) (*httpcall.Response, error) {
		return httpcall.Request{Method: method, URL: server.URL + path}.Do(flow.NewContext(ctx, flow.Info{}, flow.Data{}, flow.Data{}))
	}

	for path, want := range map[string]string{"/json": bodies["/json"], "/text": `"0301"`, "/moved": `"0301"`, "/binary": "", "/large": ""} {
		response, err := call("GET", path)
		require.NoError(t, err)
		assert.Equal(t, want, string(response.Body))
		assert.Equal(t, want == "", response.Omitted != "")
	}
	response, err := call("POST", "/declined?key=private")
	require.EqualError(t, err, "POST "+server.URL+"/declined: 402 Payment Required: card declined")
	assert.Equal(t, "HTTPError", flow.NewFailure(err).Type)
	assert.Equal(t, 402, response.Status)
	for _, path := range []string{"/moved", "/away"} {
		_, err = call("POST", path)
		assert.ErrorContains(t, err, "is not followed")
	}
	_, err = call("GET", "/hang")
	assert.ErrorIs(t, err, context.Canceled)
}

func TestURLEscaping(t *testing.T) {
	for _, c := range []struct{ before, value, want string }{
		{"", "http://h/a?b", "http://h/a?b"},
		{"http://", "h:80", "h:80"},
		{"http://h/", "a/b c?", "a%2Fb%20c%3F"},
		{"http://h/a?q=", "a&b=c d", "a%26b%3Dc%20d"},
		{"http://h", "@other/", ""},
		{"http://h/a/", "..", ""},
		{"http://h/a/.", ".", ""},
		{"http://h/a/", "", ""},
	} {
		got, err := httpcall.Escaper(false)(c.before, c.value)
		assert.Equal(t, c.want, got)
		assert.Equal(t, c.want == "", err != nil, c)
	}
	got, err := httpcall.Escaper(true)("http://me:", "p@/w")
	require.NoError(t, err)
	assert.Equal(t, "p%40%2Fw", got)
}

func TestBodyEscaping(t *testing.T) {
	for _, c := range []struct{ contentType, before, value, want string }{
		{"application/json", `{"a": "\"`, `x", "b": "y`, `x\", \"b\": \"y`},
		{"application/json", `{"a": `, `1, "b": 2`, `"1, \"b\": 2"`},
		{"application/json", `{"a": `, `[1]`, `[1]`},
		{"application/x-www-form-urlencoded", "a=", "b&c", "b%26c"},
		{"text/xml", "<a>", "<b>", "&lt;b&gt;"},
		{"text/plain", "", "<&>", "<&>"},
	} {
		got, err := httpcall.BodyEscaper(c.contentType)(c.before, c.value)
		require.NoError(t, err)
		assert.Equal(t, c.want, got)
	}
}

func TestLiteralTextInAURLIsEscaped(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.RequestURI) }))
	defer server.Close()
	response, err := httpcall.Request{Method: "GET", URL: server.URL + `/é/a%2Fb?r=é "订"+%26[]`}.Do(flow.NewContext(t.Context(), flow.Info{}, flow.Data{}, flow.Data{}))
	require.NoError(t, err)
	assert.Equal(t, `"/%C3%A9/a%2Fb?r=%C3%A9%20%22%E8%AE%A2%22+%26[]"`, string(response.Body))
	assert.NoError(t, httpcall.CheckURL("http://müller:é@bücher.example/"))
}
